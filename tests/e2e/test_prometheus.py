"""A real Prometheus scrapes the sandbox. The GPUs and their use are simulated."""

import json
import re

import pytest
import yaml

from muster.sandbox.services import SERVICES
from tests.support.prometheus import ALERTS, DASHBOARD, Prometheus, promtool
from tests.support.sandbox import fetch
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def urls(sandbox):
    return {
        f"muster-{each['name']}": each["metricsUrl"] for each in sandbox.status()["processes"] if each["metricsUrl"]
    }


@pytest.fixture
async def prometheus(urls, tmp_path):
    with Prometheus(tmp_path, urls) as server:
        await eventually(lambda: server.labels("muster:working_replicas:count", "component") == set(SERVICES))
        yield server


def dashboard_queries():
    dashboard = json.loads(DASHBOARD.read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    variables = [each for each in dashboard["templating"]["list"] if each["type"] == "query"]
    queries += [re.fullmatch(r"label_values\((.+), \w+\)", each["query"])[1] for each in variables]
    anything = "|".join(rf"\${each['name']}" for each in variables)
    return [re.sub(anything, ".*", query).replace("$__rate_interval", "1m") for query in queries]


async def test_every_query_and_alert_evaluates_over_real_work(site, prometheus, urls):
    await site.nodes("n0", "n1")
    await site.team("red", quota=16)
    terms = {"nodePools": [{"name": site.name("main"), "deservedGpus": 0}]}
    await site.apply("run.ai/v1", "Department", site.name("with-quota"), spec=terms)
    await site.pod("red", "victim", 8)
    await site.pod("red", "idle", 2, annotations={"muster.dev/gpu-utilization": "0"}, priorityClassName="build")
    await site.runs("red", "victim", "idle")
    await site.pod("red", "busy", 8, annotations={"muster.dev/gpu-utilization": "90"}, priorityClassName="build")
    await site.runs("red", "busy")
    await site.pod("red", "waiter", 7)
    pool, project = f'pool="{site.name("main")}"', f'project="{site.name("red")}"'
    expected = {
        f"runai_allocated_gpus{{{project}}}": 10,
        f"runai_pending_other_in_queue{{{project}}}": 1,
        f"runai_gpu_utilization_per_project{{{project}}}": 72,
        f"count(runai_job_wait_time_seconds{{{project}}})": 1,
        f'count(runai_gpu_idle_seconds_per_workload{{{project}, workload="idle"}})': 1,
        f'muster_queue_idle_gpus{{{pool}, department="default", project=""}}': 2,
        f"muster_pool_fragmented_gpus{{{pool}}}": 6,
        f"muster_pool_largest_pod_gpus{{{pool}}}": 6,
        "muster_oldest_undecided_seconds": 0,
    }

    def as_expected():
        for query, value in expected.items():
            assert prometheus.values(query) == [pytest.approx(value)], query
        return True

    await eventually(as_expected, every=0.5)
    for url in urls.values():
        promtool("check", "metrics", stdin=fetch(url))
    rules = [rule["expr"] for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
    named = {
        name for query in rules + dashboard_queries() for name in re.findall(r"\b(?:muster|runai)[_:][\w:]+", query)
    }
    assert not named - set(prometheus.get("label/__name__/values"))
    for query in dashboard_queries():
        assert prometheus.values(query) or query.endswith("> 0"), query  # Those show only trouble.
    assert {rule["health"] for group in prometheus.get("rules")["groups"] for rule in group["rules"]} == {"ok"}


async def test_a_frozen_scheduler_raises_the_alert_that_an_idle_one_does_not(site, prometheus, sandbox):
    def causes():
        return prometheus.labels('ALERTS{alertname="MusterNothingIsDecided"}', "cause")

    await site.nodes("n0")
    await site.team("red", quota=8)
    await site.pod("red", "too-large", 9)
    await site.waits("red", "too-large")
    await eventually(lambda: prometheus.values("muster_waiting_pods > 0") and not causes())
    with sandbox.paused("scheduler"):
        await site.pod("red", "unseen")
        await eventually(lambda: prometheus.values("muster_oldest_undecided_seconds > 0"))
        await eventually(lambda: causes() == {"no scheduler is working"})
    await site.runs("red", "unseen")
    await eventually(lambda: prometheus.values("muster_oldest_undecided_seconds == 0") and not causes())


async def test_starts_and_evictions_are_counted_from_the_public_events(site, prometheus):
    await site.nodes("n0")
    await site.team("red", quota=8)
    project = f'project="{site.name("red")}"'
    await site.job("red", "sweep", 8)
    await eventually(lambda: prometheus.values(f"muster_queue_wait_seconds_count{{{project}}}") == [1])
    await site.pod("red", "notebook", 1, priorityClassName="build")
    await eventually(lambda: prometheus.values(f'muster_queue_evictions_total{{{project}, cause="preempt"}}') == [1])
    await eventually(lambda: prometheus.values(f"muster_queue_wait_seconds_count{{{project}}}") == [2])
