"""The audit must pass true records, and catch each way of spoiling them, wherever a seed puts it."""

import random
from datetime import UTC, datetime

import pytest

from tests.chaos import records
from tests.chaos.checker import Life

COMPLETE, SINCE, END = ("jobs",), 1000, 2000


def text(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Records:
    """Random pods, and what Muster should say of them."""

    def __init__(self, seed):
        dice, self.lives = random.Random(seed), {}
        for number in range(20):
            start, team = dice.randrange(SINCE, END - 100), ("jobs", "brief")[number % 2]
            times = start, start + dice.randrange(1, 100)
            self.lives[f"uid-{number}"] = Life(f"pod-{number}", team, dice.choice([1, 2]), "node", *times, gone=True)
        self.pods = [
            {"id": uid, "name": life.name, "nodeName": life.node, "deletedAt": text(END)}
            | {"startedAt": text(life.started_at), "completedAt": text(life.ended_at)}
            for uid, life in self.lives.items()
        ]
        self.workloads = [{"id": uid, "name": life.name, "deletedAt": text(END)} for uid, life in self.lives.items()]
        self.phases = {uid: ["Pending", "Running", "Completed", "Deleted"] for uid in self.lives}
        self.report = [self._totals(team) for team in ("jobs", "brief")]
        edges = [SINCE, *sorted(dice.sample(range(SINCE + 2, END, 2), 5)), END]
        self.spans = [
            {"pool": "p", "queue": "steady", "started": a, "ended": b, "gpu_seconds": 3 * (b - a)}
            for a, b in zip(edges, edges[1:], strict=False)  # noqa: RUF007
        ]
        self.runs = [{"name": "steady", "ended": None}]
        index = 2 * dice.randrange(10)
        self.pod, self.brief_pod, self.workload = self.pods[index], self.pods[index + 1], self.workloads[index]
        self.history, self.span = self.phases[self.pod["id"]], dice.choice(self.spans[:-1])

    def _totals(self, team):
        own = [life for life in self.lives.values() if life.team == team]
        hours = sum(life.gpus * (life.ended_at - life.started_at) for life in own) / 3600
        return {"group": {"project": team}, "podsStarted": len(own), "gpuHours": hours}

    def findings(self):
        expected = {life.name: ["Running", "Completed", "Deleted"] for life in self.lives.values()}
        return [
            *records.check_pods(self.lives, self.pods, COMPLETE),
            *records.check_workloads(expected, self.workloads, self.phases),
            *records.check_report(self.lives, self.report, END, COMPLETE),
            *records.check_spans(self.spans, {"steady": 3}, SINCE, END),
            *records.check_runs(self.runs, ["steady"]),
        ]


def add(row, field, amount):
    row[field] += amount


SPOILERS = [
    (lambda r: r.pods.remove(r.pod), "is missing"),
    (lambda r: r.pods.remove(r.brief_pod), "is missing"),
    (lambda r: r.brief_pod.update(startedAt=None), "has the start None"),
    (lambda r: add(r.report[1], "podsStarted", -1), "9 pods of brief, not 10"),
    (lambda r: r.pods.append(r.brief_pod), "is listed 2 times"),
    (lambda r: r.pods.append(r.pod | {"id": "other"}), "never existed"),
    (lambda r: r.brief_pod.update(deletedAt=None), "is not marked deleted"),
    (lambda r: r.brief_pod.update(nodeName="other"), "has the node other"),
    (lambda r: r.pod.update(startedAt=None), "has the start None"),
    (lambda r: r.pod.update(completedAt=text(END)), "has the end"),
    (lambda r: r.workloads.remove(r.workload), "is listed 0 times"),
    (lambda r: r.workloads.append(r.workload), "is listed 2 times"),
    (lambda r: r.history.insert(0, "Pending"), "repeats or misorders"),
    (lambda r: r.history.reverse(), "repeats or misorders"),
    (lambda r: r.history.remove("Running"), "lacks Running"),
    (lambda r: (r.history.remove("Deleted"), r.workload.update(deletedAt=None)), "lacks Deleted"),
    (lambda r: add(r.report[0], "podsStarted", -1), "9 pods of jobs, not 10"),
    (lambda r: add(r.report[1], "podsStarted", 1), "11 pods of brief, not 10"),
    (lambda r: add(r.report[0], "gpuHours", 1 / 3600), "GPU-seconds of jobs"),
    (lambda r: add(r.report[0], "gpuHours", -1 / 3600), "GPU-seconds of jobs"),
    (lambda r: r.spans.remove(r.span), "usage of steady is"),
    (lambda r: add(r.span, "gpu_seconds", 1), "usage of steady is"),
    (lambda r: add(r.span, "ended", 1), "counts 1.0 s twice"),
    (lambda r: r.spans.pop(), "has stopped being written"),
    (lambda r: r.runs.append({"name": "steady", "ended": SINCE}), "not one that is open"),
    (lambda r: r.runs.clear(), "not one that is open"),
]


def test_true_records_pass():
    assert [Records(seed).findings() for seed in range(10)] == [[]] * 10


def test_only_a_brief_pod_that_went_in_a_gap_of_the_watch_may_be_missing():
    lives = {
        name: Life(name, team, 1, "node", SINCE, SINCE, gone=True, seen_at=at)
        for name, team, at in [("inside", "brief", 15), ("outside", "brief", 25), ("job", "jobs", 15)]
    }
    excused = records.unwatched(lives, [(10, 20)])
    assert records.check_pods(lives, [], COMPLETE, excused) == ["pod outside is missing", "pod job is missing"]
    assert records.check_report(lives, [], END, COMPLETE, excused) == [
        "the report has 0 pods of brief, not 2",
        "the report has 0 pods of jobs, not 1",
    ]


def test_a_job_may_wait_again_only_once_and_only_if_its_pods_ran_apart():
    def findings(history, half_run):
        return records.check_workloads({"job": []}, [{"name": "job", "id": 1}], {1: history.split()}, half_run)

    assert not findings("Running Pending Running Completed", {"job"})
    assert findings("Running Pending Running Completed", set())
    assert findings("Running Pending Running Pending Running", {"job"})
    assert findings("Pending Pending Running", {"job"})


@pytest.mark.parametrize(("spoil", "words"), SPOILERS, ids=[words for _, words in SPOILERS])
def test_spoilt_records_are_caught(spoil, words):
    for seed in range(10):
        spoil(spoilt := Records(seed))
        [finding] = spoilt.findings()
        assert words in finding
