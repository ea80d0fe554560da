"""Things that go wrong in the shared sandbox, each put right again after its block."""

import json
from contextlib import contextmanager
from functools import reduce


@contextmanager
def patched(sandbox, resource, pointer):
    """Without the part of a cluster-scoped object that a JSON pointer names."""
    stored = json.loads(sandbox.kubectl("get", resource, "-o", "json"))
    value = reduce(lambda at, step: at[int(step) if step.isdigit() else step], pointer.split("/")[1:], stored)
    sandbox.kubectl("patch", resource, "--type=json", "-p", json.dumps([{"op": "remove", "path": pointer}]))
    try:
        yield
    finally:
        sandbox.kubectl(
            "patch", resource, "--type=json", "-p", json.dumps([{"op": "add", "path": pointer, "value": value}])
        )


def without_rule(sandbox, service, resource):
    """A service's ClusterRole, with one resource taken out of the first rule that has it."""
    role = f"clusterrole/muster-{service}"
    rules = json.loads(sandbox.kubectl("get", role, "-o", "json"))["rules"]
    index = next(index for index, rule in enumerate(rules) if resource in rule["resources"])
    return patched(sandbox, role, f"/rules/{index}/resources/{rules[index]['resources'].index(resource)}")
