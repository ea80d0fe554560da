"""Routes for the cluster, its nodes, pools and topologies, and its departments and projects."""
