"""Long-lived connections: events, logs, exec, port-forward and tools. `proto.api.streams` has the wire protocol."""
