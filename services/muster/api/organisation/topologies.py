"""Routes for network topologies. A topology's id is its UID."""

from datetime import datetime
from functools import partial

from muster.api.organisation.clusters import check_cluster
from muster.api.web import ROUTES, Call, Named, On, ProblemError, Right, kube_objects
from muster.api.web.listing import Field, list_and_count
from muster.proto.api.cluster import TopologyBody, TopologyCreation, TopologyPage, TopologyUpdate
from muster.proto.api.identity import TENANT_ID
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.resources import Topology
from muster.proto.resources.topologies import TopologyLevel

_PATH = "/api/v1/network-topologies"
_KIND = "network-topologies"
_FIELDS = {
    "name": Field("name", searched=True),
    "id": Field("id"),
    "phase": Field("phase"),
    "clusterId": Field("cluster_id"),
    "createdAt": Field("created_at", datetime),
}


async def _topology_in_path(call: Call) -> Named:
    wanted = call.path["topologyId"]
    for name, topology in call.cluster.inventory.topologies.items():
        if topology.metadata.uid == wanted:
            return Named(wanted, name, call.cluster.scope)
    raise ProblemError(404, f"there is no topology with id {wanted[:64]!r}")


@list_and_count(_PATH, Right(_KIND, "read"), On.ANYWHERE, _FIELDS, TopologyPage)
async def list_topologies(call: Call) -> list[TopologyBody]:
    """List network topologies."""
    return [_body(call, name) for name in call.cluster.inventory.topologies]


@ROUTES.get(f"{_PATH}/{{topologyId}}", Right(_KIND, "read"), on=On.ANYWHERE)
async def get_topology(call: Call) -> TopologyBody:
    """Get a network topology."""
    return _body(call, (await _topology_in_path(call)).name)


@ROUTES.post(_PATH, Right(_KIND, "create"), on=On.CLUSTER, status=201)
async def create_topology(call: Call, body: TopologyCreation) -> TopologyBody:
    """Create a network topology."""
    check_cluster(call, body.cluster_id)
    _change(body, topology := Topology(metadata=ObjectMeta(name=body.name)))
    written = await kube_objects.create(call, topology, call.cluster.inventory.topologies)
    call.about = Named(written["metadata"]["uid"], body.name, call.cluster.scope)
    return _body(call, body.name)


@ROUTES.put(f"{_PATH}/{{topologyId}}", Right(_KIND, "update"), on=_topology_in_path)
async def update_topology(call: Call, target: Named, body: TopologyUpdate) -> TopologyBody:
    """Change a network topology's levels."""
    topologies = call.cluster.inventory.topologies
    await kube_objects.edit(call, topologies[target.name], partial(_change, body), topologies)
    return _body(call, target.name)


@ROUTES.delete(f"{_PATH}/{{topologyId}}", Right(_KIND, "delete"), on=_topology_in_path, status=204)
async def delete_topology(call: Call, target: Named) -> None:
    """Delete a network topology that no node pool has."""
    if pools := _pools_with(call, target.name):
        raise ProblemError(409, f"topology {target.name} is in use; first take it off node pool {', '.join(pools)}")
    topologies = call.cluster.inventory.topologies
    await kube_objects.delete(call, topologies[target.name], topologies)


def _change(body: TopologyUpdate, topology: Topology) -> None:
    """A level that stays keeps its alias."""
    known = {level.node_label: level for level in topology.spec.levels}
    topology.spec.levels = [known.get(label) or TopologyLevel(node_label=label) for label in body.levels]


def _pools_with(call: Call, topology: str) -> list[str]:
    return [name for name, pool in call.cluster.organisation.pools.items() if pool.topology == topology]


def _body(call: Call, name: str) -> TopologyBody:
    inventory = call.cluster.inventory
    topology = kube_objects.get_or_404(inventory.topologies, Topology, name)
    return TopologyBody(
        id=topology.metadata.uid,
        name=name,
        tenant_id=TENANT_ID,
        cluster_id=call.cluster.id,
        levels=[level.node_label for level in topology.spec.levels],
        node_pools=_pools_with(call, name),
        phase="Ready",
        **kube_objects.provenance(topology.metadata, inventory.created_at),
    )
