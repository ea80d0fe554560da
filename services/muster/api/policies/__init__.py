"""The routes for workload policies. They are stored in Kubernetes, so that admission sees the same ones."""
