"""The checker must catch each kind of violation, and let pass what has a cause."""

import pytest

from tests.chaos.checker import GANG, GPU, RESERVATIONS, SIZE, Checker, Life, Team

GRACE_SECONDS = 10


class Cluster:
    """Two nodes of 2 GPUs in one pool, and a team in another."""

    def __init__(self):
        teams = {"owner": Team("main", 2), "guest": Team("main", 0), "stranger": Team("other", 8)}
        teams["limited"] = Team("main", 2, limit=2)
        self.checker, self.now, self._pods = Checker(teams, GRACE_SECONDS), 0, {}
        for name in ("a", "b"):
            metadata = {"name": name, "labels": {"runai/node-pool": "main"}}
            self.checker.see_node({"metadata": metadata, "status": {"allocatable": {GPU: "2"}}}, False)

    def gang(self, name, *nodes, team="guest", gpus=2, priority=50, notes=None):
        """As in Kubernetes, its pods are made before any is bound."""
        for index in range(len(nodes)):
            annotations = {GANG: name, SIZE: str(len(nodes))} if team != RESERVATIONS else {}
            pod = f"{name}-{index}"
            self._pods[pod] = {
                "metadata": {"uid": pod, "name": pod, "namespace": team, "annotations": annotations | (notes or {})},
                "spec": {
                    "nodeName": "",
                    "priority": priority,
                    "containers": [{"resources": {"limits": {GPU: gpus}}}],
                },
            }
            self._show(pod)
        for index, node in enumerate(nodes):
            self.bind(f"{name}-{index}", node)

    def fraction(self, name, part, device):
        self.gang(name, "a", gpus=0, notes={"gpu-fraction": part, "muster.dev/gpu-uuids": device})

    def reservation(self, device):
        self.gang(device, "a", team=RESERVATIONS, gpus=1, notes={"run.ai/reserve_for_gpu_index": device})

    def bind(self, pod, node):
        self._pods[pod]["spec"]["nodeName"] = node
        self._show(pod)

    def succeed(self, pod):
        self.report(pod, phase="Succeeded")

    def report(self, pod, **status):
        self._pods[pod]["status"] = status
        self._show(pod)

    def evict(self, pod):
        self._pods[pod]["metadata"]["deletionTimestamp"] = "soon"
        self._show(pod)

    def remove(self, pod):
        self._show(pod, deleted=True)

    def _show(self, pod, deleted=False):
        self.checker.see_pod(self._pods[pod], deleted, self.now)

    @property
    def violations(self):
        return self.checker.violations

    @property
    def unsettled(self):
        return self.checker.unsettled(self.now)


@pytest.fixture
def cluster():
    return Cluster()


@pytest.fixture
def full(cluster):
    cluster.gang("x", "a")
    cluster.gang("y", "b")
    return cluster


def test_a_node_that_is_over_filled_for_a_moment_is_caught(full):
    full.gang("extra", "a", gpus=1)
    full.succeed("extra-0")
    assert full.violations == ["over-filled: 3 of the 2 GPUs of a are taken, by extra-0, x-0"]


def test_a_terminating_pod_keeps_its_room_and_a_finished_one_does_not(full):
    full.succeed("y-0")
    full.gang("after-y", "b")
    assert full.violations == []
    full.checker.withdraw("x")
    full.evict("x-0")
    full.gang("after-x", "a")
    assert full.violations == ["over-filled: 4 of the 2 GPUs of a are taken, by after-x-0, x-0"]


def test_a_shared_gpu_may_be_filled_exactly_and_no_more(cluster):
    cluster.reservation("gpu0")
    for name, part in {"p": "0.7", "q": "0.2", "r": "0.1"}.items():
        cluster.fraction(name, part, "gpu0")
    cluster.gang("whole", "a", gpus=1)
    assert cluster.violations == []
    cluster.fraction("s", "0.01", "gpu0")
    assert cluster.violations == ["over-filled: 1.01 of GPU gpu0 on a is taken, by p-0, q-0, r-0, s-0"]


def test_a_shared_gpu_counts_against_its_node_without_a_reservation(full):
    full.fraction("part", "0.1", "gpu0")
    assert full.violations == ["over-filled: 3 of the 2 GPUs of a are taken, by part-0, x-0"]


def test_a_fraction_without_a_device_is_caught(cluster):
    cluster.fraction("part", "0.1", "")
    assert cluster.violations == ["over-filled: part-0 on a got no GPU of their own to share"]


def test_a_gang_is_unsettled_until_it_is_whole(cluster):
    cluster.gang("g", "", "")
    assert cluster.unsettled == ["stuck: g has not started"]
    assert cluster.checker.unsettled(since=-1) == []
    cluster.bind("g-0", "a")
    assert cluster.unsettled == ["half gang: 1 of the 2 pods of g have a node"]
    cluster.bind("g-1", "b")
    assert cluster.unsettled == []


def test_a_reservation_without_a_user_is_stuck(cluster):
    cluster.reservation("gpu0")
    cluster.fraction("part", "0.5", "gpu0")
    assert cluster.unsettled == []
    cluster.succeed("part-0")
    assert cluster.unsettled == ["stuck: gpu0-0 reserves a GPU that nobody uses"]


@pytest.mark.parametrize("how", [Cluster.evict, Cluster.remove])
def test_an_eviction_while_nobody_waits_is_caught(full, how):
    how(full, "x-0")
    assert full.violations == ["eviction without cause: guest/x-0 from a"]


@pytest.mark.parametrize(
    ("claimant", "cause"), [({"team": "owner"}, "reclaims"), ({"team": "guest", "priority": 80}, "preemptions")]
)
def test_a_claimant_is_cause_for_the_evictions_that_it_needs_and_no_more(full, claimant, cause):
    full.gang("claimant", "", **claimant)
    full.evict("x-0")
    assert (full.violations, full.checker.counts[cause]) == ([], 1)
    full.evict("y-0")
    assert full.violations == ["eviction without cause: guest/y-0 from b"]


@pytest.mark.parametrize(
    ("nodes", "claimant"),
    [
        pytest.param([""], {"team": "guest"}, id="of equal priority"),
        pytest.param(["", ""], {"team": "owner"}, id="beyond its quota"),
        pytest.param([""], {"team": "stranger"}, id="of another pool"),
    ],
)
def test_waiting_work_without_a_right_is_no_cause(full, nodes, claimant):
    full.gang("claimant", *nodes, **claimant)
    full.evict("x-0")
    assert full.violations == ["eviction without cause: guest/x-0 from a"]


def test_work_that_is_not_preemptible_is_never_a_victim(cluster):
    cluster.gang("x", "a", "b", priority=100)
    cluster.gang("claimant", "", team="owner")
    cluster.evict("x-0")
    assert cluster.violations == ["eviction without cause: guest/x-0 from a"]


def test_half_an_eviction_leaves_half_a_gang(cluster):
    cluster.gang("x", "a", "b")
    cluster.gang("claimant", "", team="owner")
    cluster.remove("x-0")
    cluster.bind("claimant-0", "a")
    assert cluster.unsettled == ["half gang: 1 of the 2 pods of x have a node"]
    cluster.remove("x-1")
    assert (cluster.unsettled, cluster.violations) == ([], [])


@pytest.mark.parametrize(
    ("seconds", "expected"), [(1, ["eviction without cause: guest/g-1 from b"]), (GRACE_SECONDS, [])]
)
def test_a_broken_gang_may_be_evicted_only_after_its_grace_period(cluster, seconds, expected):
    cluster.gang("g", "a", "b")
    cluster.checker.lose("a")
    cluster.remove("g-0")
    cluster.now += seconds
    cluster.evict("g-1")
    assert cluster.violations == expected


def test_a_team_may_reach_its_limit_and_not_pass_it(cluster):
    cluster.gang("first", "a", team="limited")
    cluster.succeed("first-0")
    cluster.gang("second", "a", team="limited")
    assert cluster.violations == []
    cluster.gang("third", "b", team="limited", gpus=1)
    assert cluster.violations == ["over-filled: limited holds 3 GPUs with third-0, over its limit of 2"]


def test_a_bind_before_the_whole_gang_exists_is_caught(cluster):
    cluster.gang("g", "a", notes={SIZE: "2"})
    assert cluster.violations == ["half gang: g-0 was bound when only 1 of its 2 pods existed"]


def test_room_that_was_freed_for_one_gang_may_not_go_to_another(full):
    full.gang("rival", "", gpus=1)
    full.gang("claimant", "", team="owner")
    full.remove("x-0")
    full.bind("rival-0", "a")
    assert full.violations == ["freed room was taken: rival-0 got what was evicted for claimant"]


def test_what_a_claimant_does_not_need_may_go_to_another(full):
    full.gang("rival", "", gpus=1)
    full.gang("claimant", "", team="owner", gpus=1)
    full.remove("x-0")
    full.bind("rival-0", "a")
    full.bind("claimant-0", "a")
    assert full.violations == []


def test_a_gang_that_can_never_start_must_wait_and_say_why(cluster):
    cluster.checker.never_starts("bad")
    cluster.gang("bad", "", gpus=0, notes={"gpu-fraction": "plenty"})
    assert cluster.unsettled == ["no reason: bad-0 waits unexplained"]
    cluster.report("bad-0", conditions=[{"type": "PodScheduled", "status": "False", "message": "not a number"}])
    assert (cluster.unsettled, cluster.violations) == ([], [])
    cluster.bind("bad-0", "a")
    assert cluster.violations == ["started without a right: bad-0"]


def test_a_gang_that_can_never_start_is_no_cause(full):
    full.checker.never_starts("claimant")
    full.gang("claimant", "", team="owner")
    full.evict("x-0")
    assert full.violations == ["eviction without cause: guest/x-0 from a"]


def test_a_pod_is_remembered_with_its_times_after_it_has_gone(cluster):
    cluster.gang("g", "a")
    ended = {"state": {"terminated": {"finishedAt": "1970-01-01T00:01:00Z"}}}
    cluster.report("g-0", phase="Succeeded", startTime="1970-01-01T00:00:10Z", containerStatuses=[ended])
    cluster.remove("g-0")
    assert cluster.checker.lives == {"g-0": Life("g-0", "guest", 2, "a", 10, 60, gone=True)}


def test_it_notes_a_gang_whose_pod_succeeded_before_the_other_was_bound():
    cluster = Cluster()
    cluster.gang("whole", "a", "a", gpus=1)
    cluster.gang("half", "b", "", gpus=1)
    cluster.succeed("whole-0")
    cluster.succeed("half-0")
    assert cluster.checker.half_run == {"half"}
