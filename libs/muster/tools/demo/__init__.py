"""The demo that `make demo` runs. Everything that it shows is read back from Kubernetes."""
