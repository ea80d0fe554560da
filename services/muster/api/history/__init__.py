"""Present and past workloads with their pods, Events and phases, read from what the recorder has stored."""
