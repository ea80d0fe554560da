"""One cluster: its id, its connections, and the watches and views that requests are answered from."""

from muster.api.cluster.inventory import Inventory
from muster.api.cluster.occupancy_cache import OccupancyCache
from muster.api.cluster.org_units import OrgUnits
from muster.api.settings import ApiSettings
from muster.infra.database import Pool
from muster.infra.runtime import Runtime
from muster.pipeline.queues import Organisation
from muster.proto.resources.assets import Asset
from muster.proto.resources.policies import WorkloadPolicy


class Cluster:
    """`runtime` is connected to the cluster's Kubernetes API and bus, and runs the watches."""

    def __init__(self, cluster_id: str, runtime: Runtime, database: Pool, settings: ApiSettings) -> None:
        self.id = cluster_id
        self.scheduler_names, self.restrict_scheduling = settings.scheduler_names, settings.restrict_scheduling
        self.kube, self.bus = runtime.kube, runtime.bus
        self.database = database
        """Clusters share it. Each has the rows with its `cluster_id`."""
        self.org_units = OrgUnits(runtime, database, cluster_id)
        self.scope = self.org_units.cluster_scope
        self.inventory = Inventory(runtime, self.scheduler_names)
        self.occupancy = OccupancyCache(runtime, self.org_units, self.inventory)
        self.assets = runtime.cache(Asset).objects
        self.policies = runtime.cache(WorkloadPolicy).objects
        self.synced = runtime.synced

    @property
    def organisation(self) -> Organisation:
        """The queue trees and node pools, as the queue-manager builds them."""
        return self.org_units.watch.current
