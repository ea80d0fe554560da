"""The REST API. `web` is the machinery that every route goes through, and each other folder is one area of routes.

`stored` and `dry_runs` serve several areas.
"""
