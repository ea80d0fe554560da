"""The routes that submit, suspend, resume and delete workloads. `muster.workloads.specs` builds the manifests."""
