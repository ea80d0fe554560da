"""Serves the state of pools, queues, workloads and GPUs to Prometheus, from the reports and events on the bus."""
