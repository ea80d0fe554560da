"""Routes for nodes and their GPUs."""

from datetime import datetime
from typing import NamedTuple

from muster.api.cluster.inventory import Inventory, NodeInfo
from muster.api.organisation.clusters import check_cluster
from muster.api.organisation.quantities import sum_amounts
from muster.api.web import ROUTES, Call, On, Right
from muster.api.web.listing import Field, filtered, paged
from muster.proto.api.bodies import Count, FilterQuery
from muster.proto.api.cluster import (
    GpuDeviceBody,
    GpuInfo,
    NodeBody,
    NodeConditionBody,
    NodePage,
    NodesQuery,
    NodeTaintBody,
)
from muster.proto.labels import NODE_CLIQUE, NODE_GPU_PRODUCT, NODE_TYPE
from muster.proto.reports import GpuDevice, GpuReport

_READ = Right("nodes", "read")
_FIELDS = {
    "name": Field("node.name", searched=True),
    "status": Field("node.status"),
    "nodePool": Field("pool", searched=True),
    "gpuType": Field("gpu_type", searched=True),
    "nvLinkDomainUid": Field("domain"),
    "nvLinkCliqueId": Field("clique"),
    "clusterUuid": Field("cluster_id"),
    "createdAt": Field("node.created_at", datetime),
}


class _Row(NamedTuple):
    """Enough to filter and sort by, so that bodies are made for one page only."""

    node: NodeInfo
    report: GpuReport
    pool: str
    gpu_type: str
    domain: str | None
    clique: str | None
    cluster_id: str


@ROUTES.get("/api/v1/nodes", _READ, on=On.ANYWHERE)
@ROUTES.get("/api/v1/clusters/{clusterId}/nodes", _READ, on=On.ANYWHERE)
async def list_nodes(call: Call, query: NodesQuery) -> NodePage:
    """List nodes, with their allocation and each GPU's health and use."""
    rows, next_offset = paged((row for row in _rows(call) if query.node_name in ("", row.node.name)), query, _FIELDS)
    return NodePage(nodes=[_body(call.cluster.inventory, row) for row in rows], next=next_offset)


@ROUTES.get("/api/v1/nodes/count", _READ, on=On.ANYWHERE)
@ROUTES.get("/api/v1/clusters/{clusterId}/nodes/count", _READ, on=On.ANYWHERE)
async def count_nodes(call: Call, query: FilterQuery) -> Count:
    """Count nodes."""
    return Count(count=len(filtered(_rows(call), query, _FIELDS)))


def _rows(call: Call) -> list[_Row]:
    check_cluster(call, call.path.get("clusterId", ""), 404)
    inventory, org_units, rows = call.cluster.inventory, call.cluster.org_units, []
    for node in inventory.nodes.values():
        report = inventory.gpu_reports.reports.get(node.name) or GpuReport(node=node.name)
        model = node.labels.get(NODE_GPU_PRODUCT) or next((device.model for device in report.devices), "")
        domain, _, clique = node.labels.get(NODE_CLIQUE, "").rpartition(".")
        pool = org_units.watch.current.pool_of_node(node.labels)
        rows.append(_Row(node, report, pool, model, domain or None, clique or None, org_units.cluster_id))
    return rows


def _body(inventory: Inventory, row: _Row) -> NodeBody:
    node, report = row.node, row.report
    gpu_count = len(report.devices) or node.gpu_count
    silent = gpu_count and node.name not in inventory.gpu_reports.reports
    return NodeBody(
        id=node.uid,
        name=node.name,
        cluster_uuid=row.cluster_id,
        status=node.status,
        unschedulable=node.unschedulable,
        conditions=[NodeConditionBody(type=c.type, reason=c.reason, message=c.message) for c in node.bad_conditions],
        taints=[NodeTaintBody(key=taint.key, value=taint.value, effect=taint.effect) for taint in node.taints],
        node_pool=row.pool,
        node_type=node.labels.get(NODE_TYPE, ""),
        gpu_info=GpuInfo(gpu_type=row.gpu_type, gpu_count=gpu_count) if gpu_count else None,
        nv_link_domain_uid=row.domain,
        nv_link_clique_id=row.clique,
        allocatable=sum_amounts([node.allocatable]),
        allocated=sum_amounts([inventory.allocated(node)]),
        devices=[_device(device, report.simulated) for device in report.devices],
        devices_problem="its node-agent does not report" if silent else report.problem,
        simulated=report.simulated or node.simulated,
        created_at=node.created_at,
        updated_at=node.seen_at,
    )


def _device(device: GpuDevice, simulated: bool) -> GpuDeviceBody:
    return GpuDeviceBody(
        index=device.index,
        uuid=device.uuid,
        model=device.model,
        healthy=not device.problem,
        problem=device.problem,
        held=device.held,
        memory_mib=device.memory_mib,
        memory_used_mib=device.memory_used_mib,
        utilization_percent=device.utilization_percent,
        simulated=simulated,
    )
