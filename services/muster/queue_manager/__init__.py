"""The queue-manager: keeps the queue trees, admits gangs to them, and records what they use."""
