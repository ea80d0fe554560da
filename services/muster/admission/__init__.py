"""The webhook: defaults and checks for pods, workloads and Muster's resources."""
