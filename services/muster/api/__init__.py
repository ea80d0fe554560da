"""The REST API and the web console.

`cluster` holds what is known about a Kubernetes cluster, and `web` is the framework that every route goes through.
Each other folder is one area of routes. `service.py` imports them all, and starts what they need.
"""
