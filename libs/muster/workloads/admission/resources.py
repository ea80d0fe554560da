"""Validates NodePools, Topologies and PodGroups.

Files are applied in any order, so a reference to a missing object is only a warning.
"""

from muster.pipeline.gangs.options import option_fields
from muster.pipeline.gangs.pod_groups import group_tree
from muster.pipeline.queues.config import pool_config
from muster.proto.resources import NodePool, PodGroup, Topology
from muster.proto.units import InvalidFieldError
from muster.workloads.admission import options
from muster.workloads.admission.context import Context

_HOSTNAME = "kubernetes.io/hostname"


def check_node_pool(pool: NodePool, context: Context, warnings: list[str]) -> None:
    config = pool_config(pool)
    if config.topology and config.topology not in context.topologies:
        warnings.append(f"spec.topology: there is no Topology {config.topology[:63]} yet")
    for other in context.organisation.pools.values() if config.label_key else ():
        if other.name != config.name and (other.label_key, other.label_value) == (config.label_key, config.label_value):
            warnings.append(f"spec.labelKey: pool {other.name} has the same label; the first by name gets the nodes")


def check_topology(topology: Topology) -> None:
    levels, seen = topology.spec.levels, set[str]()
    if not levels:
        raise InvalidFieldError("spec.levels: a Topology needs at least one level")
    for index, level in enumerate(levels):
        names = {level.node_label, level.alias} - {""}
        if repeated := names & seen:
            raise InvalidFieldError(f"spec.levels[{index}]: {min(repeated)[:63]!r} already names another level")
        if level.node_label == _HOSTNAME and level is not levels[-1]:
            raise InvalidFieldError(f"spec.levels[{index}]: levels go from widest to narrowest, so {_HOSTNAME} is last")
        seen |= names


def check_pod_group(group: PodGroup, context: Context, warnings: list[str]) -> None:
    meta, spec = group.metadata, group.spec
    written = [
        ("PodGroup", option_fields(meta, ("spec.queue", spec.queue), ("spec.preemptibility", spec.preemptibility)))
    ]
    options.check(written, meta.namespace or "default", context, warnings)
    for each in group_tree(spec, {}):
        where = f"spec.subGroups[{each.name}]" if each.name else "spec"
        if rule := each.topology:
            try:
                for level in filter(None, (rule.required, rule.preferred)):
                    options.check_level(rule, level, context, warnings)
            except InvalidFieldError as error:
                raise InvalidFieldError(f"{where}.topologyConstraint: {error}") from None
