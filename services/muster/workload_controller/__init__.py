"""The workload-controller: writes how each gang stands back to Kubernetes, behind the binds."""
