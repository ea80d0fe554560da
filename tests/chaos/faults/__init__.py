"""The faults. Each returns when it has ended, with the evidence that it happened, and fails if it has none."""

from functools import partial

from muster.sandbox.services import SERVICES
from tests.chaos.episodes import Fault
from tests.chaos.faults import cluster, nats, services

FAULTS = {
    **{f"kill-{name}": Fault(partial(services.kill, name), name) for name in SERVICES},
    "pause-leader": Fault(services.pause_leader),
    "kill-standby": Fault(services.kill_standby),
    "pause-standby": Fault(services.pause_standby),
    "kill-leader-and-standby": Fault(services.kill_both),
    "pause-leader-and-standby": Fault(services.pause_both),
    "stop-webhook": Fault(services.stop_webhook, "admission", order=0),
    "stop-postgres": Fault(services.stop_postgres, order=0),
    "restart-nats": Fault(nats.restart, "nats"),
    "wipe-nats": Fault(nats.wipe, "nats"),
    "lose-nats-server": Fault(nats.lose_server, "nats"),
    "fill-nats-store": Fault(nats.fill_store, "nats"),
    "delete-nats-store": Fault(nats.delete_store, "nats", order=2),
    "restart-api-server": Fault(cluster.restart_api_server, "api-server"),
    "pause-api-server": Fault(cluster.pause_api_server, "api-server"),
    "expire-watches": Fault(cluster.expire_watches, "api-server"),
    "refuse-bind": Fault(cluster.refuse_bind),
    "lose-node": Fault(cluster.lose_node, order=0),
}
NEEDS_A_CLUSTER, NEEDS_SMALL_DISKS = "lose-nats-server", "fill-nats-store"
