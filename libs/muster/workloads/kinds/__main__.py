"""Prints the chart's `files/workload-kinds.json`: the resources that the services need rights on, by API group."""

import json
from collections.abc import Iterable

from muster.proto.k8s.meta import Kind
from muster.workloads.kinds.registry import POD_GROUP_KINDS, POD_OWNER_KINDS


def resources() -> dict[str, dict[str, list[str]]]:
    return {
        "watched": _by_group(each.KIND for each in (*POD_OWNER_KINDS, *POD_GROUP_KINDS)),
        "scalable": _by_group(each.KIND for each in POD_OWNER_KINDS if each.SCALE_PATH),
        "commands": _by_group(each.COMMAND_KIND for each in POD_OWNER_KINDS if each.COMMAND_KIND),
    }


def _by_group(kinds: Iterable[Kind]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for kind in sorted(kinds):
        groups.setdefault(kind.group, []).append(kind.plural)
    return groups


if __name__ == "__main__":
    print(json.dumps(resources(), indent=2))
