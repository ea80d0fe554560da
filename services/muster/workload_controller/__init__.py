"""The workload-controller: says how workloads stand, behind the binds, and stops those that reach a limit."""
