"""Routes for node pools. A pool without a NodePool, such as `default`, is listed, and gets one when it is changed."""

from collections import defaultdict
from datetime import datetime
from functools import lru_cache, partial

from muster.api.cluster.inventory import NodeInfo
from muster.api.organisation.clusters import CLUSTER_NAME, check_cluster
from muster.api.organisation.quantities import GPU
from muster.api.web import ROUTES, Call, Named, On, ProblemError, Right, kube_objects
from muster.api.web.listing import Field, list_and_count
from muster.proto.api.cluster import (
    GpuResourceOptimization,
    NodePoolBody,
    NodePoolCreation,
    NodePoolPage,
    NodePoolStatusBody,
    NodePoolUpdate,
    PlacementStrategy,
    SchedulingConfiguration,
)
from muster.proto.api.identity import TENANT_ID
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.labels import DEFAULT_POOL, NODE_POOL, QUEUE_POOL
from muster.proto.message import Amounts
from muster.proto.queues import PoolConfig
from muster.proto.resources import Department, NodePool, Project
from muster.proto.uids import derived_uid
from muster.proto.units import InvalidFieldError

_PATH = "/api/v1/node-pools"
_READ, _UPDATE = Right("nodepools", "read"), Right("nodepools", "update")
_FIELDS = {
    "name": Field("name", searched=True),
    "id": Field("id"),
    "phase": Field("phase"),
    "clusterId": Field("cluster_id"),
    "createdAt": Field("created_at", datetime),
    "updatedAt": Field("updated_at", datetime),
    "networkTopologyName": Field("network_topology_name"),
    "gpuNetworkAccelerationDetected": Field("status.gpu_network_acceleration_detected", bool),
}


@lru_cache(maxsize=4096)
def pool_id(cluster_id: str, name: str) -> str:
    """The id is derived from the name, since a pool may gain and lose its NodePool."""
    return derived_uid(NodePool.KIND.name, cluster_id, name)


def check_pool(call: Call, name: str) -> None:
    """Raises a 404 if a query's `nodePool` is given and unknown."""
    if name and name not in call.cluster.organisation.pools:
        raise ProblemError(404, f"nodePool: there is no node pool {name!r}")


async def _pool_in_path(call: Call) -> Named:
    org_units, wanted = call.cluster.org_units, call.path["nodepoolId"]
    for name in org_units.watch.current.pools:
        if pool_id(org_units.cluster_id, name) == wanted:
            return Named(wanted, name, org_units.cluster_scope)
    raise ProblemError(404, f"there is no node pool with id {wanted[:64]!r}")


@list_and_count(_PATH, _READ, On.ANYWHERE, _FIELDS, NodePoolPage)
async def list_pools(call: Call) -> list[NodePoolBody]:
    """List node pools."""
    organisation, members = call.cluster.organisation, defaultdict(list)
    for node in call.cluster.inventory.nodes.values():
        members[organisation.pool_of_node(node.labels)].append(node)
    return [_body(call, config, members[name]) for name, config in organisation.pools.items()]


@ROUTES.get(f"{_PATH}/{{nodepoolId}}", _READ, on=On.ANYWHERE)
async def get_pool(call: Call) -> NodePoolBody:
    """Get a node pool."""
    return await _body_of(call, (await _pool_in_path(call)).name)


@ROUTES.post(_PATH, Right("nodepools", "create"), on=On.CLUSTER, status=201)
async def create_pool(call: Call, body: NodePoolCreation) -> NodePoolBody:
    """Create a node pool."""
    check_cluster(call, body.cluster_id)
    org_units = call.cluster.org_units
    call.about = Named(pool_id(org_units.cluster_id, body.name), body.name, org_units.cluster_scope)
    _change(call, body, pool := NodePool(metadata=ObjectMeta(name=body.name)))
    await kube_objects.create(call, pool, org_units.watch.node_pools)
    return await _body_of(call, body.name)


@ROUTES.put(f"{_PATH}/{{nodepoolId}}", _UPDATE, on=_pool_in_path)
@ROUTES.patch(f"{_PATH}/{{nodepoolId}}", _UPDATE, on=_pool_in_path)
async def update_pool(call: Call, target: Named, body: NodePoolUpdate) -> NodePoolBody:
    """Change a node pool."""
    watched = call.cluster.org_units.watch.node_pools
    await kube_objects.edit(call, _object(call, target.name), partial(_change, call, body), watched)
    return await _body_of(call, target.name)


@ROUTES.delete(f"{_PATH}/{{nodepoolId}}", Right("nodepools", "delete"), on=_pool_in_path, status=204)
async def delete_pool(call: Call, target: Named) -> None:
    """Delete a node pool that no quota lists and no workload uses."""
    if reason := _why_in_use(call, target.name):
        raise ProblemError(409, f"node pool {target.name} cannot be deleted: {reason}")
    await kube_objects.delete(call, _object(call, target.name), call.cluster.org_units.watch.node_pools)


def _why_in_use(call: Call, pool: str) -> str:
    watch = call.cluster.org_units.watch
    units: list[Project | Department] = [*watch.projects.values(), *watch.departments.values()]
    users = sum(any(entry.name == pool for entry in unit.spec.node_pools) for unit in units)
    users += sum(queue.metadata.labels.get(QUEUE_POOL) == pool for queue in watch.queues.values())
    if pool == DEFAULT_POOL:
        return "it takes the nodes that are in no other"
    if users:
        return f"it is in the resources of projects, departments or Queues ({users}); take it out of those first"
    if any(queue.demand != Amounts() for queue in call.cluster.inventory.queues(pool).values()):
        return "workloads run or wait in it; stop or delete them first"
    if pool not in watch.node_pools:
        return f"it exists because nodes are labelled {NODE_POOL}={pool}; remove that label"
    return ""


def _change(call: Call, body: NodePoolUpdate, pool: NodePool) -> None:
    _refuse_unsupported(body)
    spec = pool.spec
    if body.label_key or body.label_value:
        spec.label_key, spec.label_value = body.label_key or spec.label_key, body.label_value or spec.label_value
        if not spec.label_key or not spec.label_value:
            raise InvalidFieldError("labelKey and labelValue: a pool's label needs both")
    newer = body.scheduling_configuration or SchedulingConfiguration()
    # Run:ai has two places for it, and a script that sends a pool back has changed only one.
    given = [each for each in (body.placement_strategy, newer.placement_strategy) if each]
    spec.gpu_placement = _other_than(spec.gpu_placement, [each.gpu for each in given])
    spec.cpu_placement = _other_than(spec.cpu_placement, [each.cpu for each in given])
    spec.gpu_sharing = body.gpu_sharing or spec.gpu_sharing
    if (topology := body.network_topology_id) is not None:
        names = {"": ""} | {each.metadata.uid: name for name, each in call.cluster.inventory.topologies.items()}
        if topology not in names:
            raise InvalidFieldError(f"networkTopologyId: there is no topology with id {topology!r}")
        spec.topology = names[topology]


def _other_than(current: str, given: list[str | None]) -> str:
    return next((each for each in given if each and each != current), current)


def _refuse_unsupported(body: NodePoolUpdate) -> None:
    runtime = body.scheduling_configuration.min_guaranteed_runtime if body.scheduling_configuration else ""
    nvlink = "NVLink is detected from the nodes' label nvidia.com/gpu.clique"
    for field, given, instead in (
        ("overProvisioningRatio", body.over_provisioning_ratio != 1, "GPUs are never over-provisioned"),
        ("gpuNetworkAccelerationLabelKey", body.gpu_network_acceleration_label_key, nvlink),
        ("gpuNetworkAccelerationDetection", body.gpu_network_acceleration_detection != "Auto", nvlink),
        (
            "gpuResourceOptimization",
            body.gpu_resource_optimization not in (None, GpuResourceOptimization()),
            "there is no GPU memory swap and no node-level scheduler",
        ),
        (
            "schedulingConfiguration.minGuaranteedRuntime",
            runtime not in ("", "0", "0s"),
            "set preemptMinRuntime and reclaimMinRuntime on a Project or Department",
        ),
    ):
        if given:
            raise InvalidFieldError(f"{field}: it is not supported; {instead}")


def _object(call: Call, name: str) -> NodePool:
    return call.cluster.org_units.watch.node_pools.get(name) or NodePool(metadata=ObjectMeta(name=name))


async def _body_of(call: Call, name: str) -> NodePoolBody:
    for body in await list_pools(call):
        if body.name == name:
            return body
    raise kube_objects.deleted_error(NodePool, name)


def _body(call: Call, config: PoolConfig, nodes: list[NodeInfo]) -> NodePoolBody:
    inventory, cluster_id, pool = call.cluster.inventory, call.cluster.id, _object(call, config.name)
    usable = [node for node in nodes if node.status == "Ready" and not node.unschedulable]
    placement = PlacementStrategy(cpu=config.cpu_placement, gpu=config.gpu_placement)
    topology = inventory.topologies.get(config.topology)
    return NodePoolBody(
        id=pool_id(cluster_id, config.name),
        name=config.name,
        tenant_id=TENANT_ID,
        cluster_id=cluster_id,
        cluster_name=CLUSTER_NAME,
        is_default=config.name == DEFAULT_POOL,
        label_key=config.label_key or NODE_POOL,
        label_value=config.label_value if config.label_key else config.name,
        placement_strategy=placement,
        scheduling_configuration=SchedulingConfiguration(placement_strategy=placement),
        gpu_sharing=config.gpu_sharing,
        network_topology_id=topology.metadata.uid if topology else None,
        network_topology_name=config.topology or None,
        phase="Ready" if usable else "Unschedulable" if nodes else "Empty",
        phase_message="; ".join(each.message for each in pool.status.conditions if each.message),
        status=NodePoolStatusBody(
            nodes=sorted(node.name for node in nodes) if call.caller.scopes(Right("nodes", "read")) else [],
            node_count=len(nodes),
            gpus=sum(node.allocatable.gpu_milli for node in usable) / GPU,
            allocated_gpus=sum(inventory.allocated(node).gpu_milli for node in nodes) / GPU,
            gpu_network_acceleration_detected=config.nvlink,
        ),
        **kube_objects.provenance(pool.metadata, inventory.created_at),
    )
