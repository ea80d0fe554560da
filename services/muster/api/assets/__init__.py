"""The routes for assets, and the copies of them that projects get. `muster.workloads.assets` defines each kind."""
