"""Serves the state of pools, queues and GPUs to Prometheus, from the reports on the bus."""
