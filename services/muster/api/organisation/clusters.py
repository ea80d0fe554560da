"""Routes for clusters, of which there is one."""

from importlib.metadata import version

from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.proto.api.cluster import ClusterBody, ClustersQuery, ClusterStatusBody
from muster.proto.api.identity import TENANT_ID

CLUSTER_NAME = "muster"

_READ = Right("cluster", "read")
_VERSION = version("muster-scheduler")


@ROUTES.get("/api/v1/clusters", _READ, on=On.ANYWHERE)
async def list_clusters(call: Call, query: ClustersQuery) -> list[ClusterBody]:
    """List the clusters, of which there is one."""
    return [_body(call)]


@ROUTES.get("/api/v1/clusters/{clusterId}", _READ, on=On.ANYWHERE)
async def get_cluster(call: Call, query: ClustersQuery) -> ClusterBody:
    """Get the cluster."""
    check_cluster(call, call.path["clusterId"], 404)
    return _body(call)


def check_cluster(call: Call, cluster_id: str, status: int = 400) -> None:
    if cluster_id and cluster_id != (ours := call.cluster.id):
        raise ProblemError(status, f"clusterId: there is no cluster {cluster_id[:64]!r}; this one is {ours}")


def _body(call: Call) -> ClusterBody:
    inventory = call.cluster.inventory
    return ClusterBody(
        uuid=call.cluster.id,
        tenant_id=TENANT_ID,
        name=CLUSTER_NAME,
        domain=call.api.settings.api_url or None,
        version=_VERSION,
        created_at=inventory.created_at,
        status=ClusterStatusBody(state="ServiceIssues" if inventory.pool_reports.problem else "Connected"),
    )
