import copy

import pytest

from muster.proto.units import InvalidFieldError
from muster.workloads.admission import admit
from muster.workloads.kinds import POD_OWNER_KINDS
from tests.support.admission import GPU, admitted, container, context, manifest, template

DOMAIN = "muster.dev/compute-domain"
RETRY = "muster.dev/retry-preempted"
IGNORE_DISRUPTIONS = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
}
NVLINK = {"clique_nodes": [{"nvidia.com/gpu.clique": "a"}], "compute_domains": True}


def job(gpus=1, restart="Never", **fields):
    return manifest("batch/v1", "Job", template=template(gpus, restartPolicy=restart), **fields)


def indexed(**fields):
    return job(completionMode="Indexed", parallelism=2, completions=2, **fields)


def reapplied(stored, written, **settings):
    """The spec as written, over the annotations that admission left."""
    written["metadata"] = copy.deepcopy(stored["metadata"])
    written["spec"]["template"]["metadata"] = copy.deepcopy(stored["spec"]["template"].get("metadata", {}))
    admit(written, context(**settings), stored=stored)
    return written


@pytest.mark.parametrize(
    ("adapter", "path"), [(each, path) for each in POD_OWNER_KINDS for path in each.TEMPLATE_PATHS]
)
def test_a_fraction_is_rewritten_in_every_template(adapter, path):
    main, bare = container(gpus=0.25), path.endswith("podSpec")
    body = holder = {"spec": {"podSpec": {"containers": [main]}} if bare else {"containers": [main]}}
    for key in reversed(path.removesuffix(".spec.podSpec").split(".")[1:]):
        body = [body] if key == "*" else {key: body}
    made = manifest(adapter.KIND.api_version, adapter.KIND.name, **body)
    if adapter.KIND.name == "RunaiJob":
        made["spec"].setdefault("template", template())
    admitted(made)
    assert (holder if bare else holder["metadata"])["annotations"] == {"gpu-fraction": "0.25"}
    assert GPU not in main["resources"]["limits"]


def test_work_for_other_schedulers_is_left_as_it_is():
    assert admitted(job(0.5, namespace="other")) == job(0.5, namespace="other")


@pytest.mark.parametrize(
    ("gpus", "annotations"), [(0.5, {"gpu-fraction": "0.5"}), (0.2, {"gpu-fraction": "0.2"}), (1, {})]
)
def test_a_file_that_is_applied_again_decides_the_gpus(gpus, annotations):
    stored, written = (manifest("apps/v1", "Deployment", template=template(each)) for each in (0.5, gpus))
    assert reapplied(admitted(stored), written)["spec"]["template"]["metadata"]["annotations"] == annotations


def test_jobs_ignore_disruptions_where_kubernetes_allows_it():
    made = admitted(job(podReplacementPolicy="TerminatingOrFailed"))["spec"]
    assert made["podFailurePolicy"]["rules"][0]["action"] == "Ignore"
    assert made["podReplacementPolicy"] == "Failed"
    nested = job()["spec"]
    admitted(manifest("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[{"template": {"spec": nested}}]))
    assert nested["podFailurePolicy"] == made["podFailurePolicy"]

    assert "podFailurePolicy" not in admitted(job(restart="OnFailure"))["spec"]
    assert admitted(job(podFailurePolicy={"rules": []}))["spec"]["podFailurePolicy"] == {"rules": []}
    assert "podFailurePolicy" not in reapplied(job(), job())["spec"]


def holding(kind, spec, annotations=None):
    """A workload of `kind` whose Job has `spec`."""
    made = {
        "Job": manifest("batch/v1", "Job"),
        "CronJob": manifest("batch/v1", "CronJob", jobTemplate={"spec": spec}),
        "JobSet": manifest("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[{"template": {"spec": spec}}]),
    }[kind]
    made["metadata"]["annotations"] = annotations or {}
    return made | {"spec": made["spec"] or spec}


@pytest.mark.parametrize("kind", ["Job", "CronJob", "JobSet"])
@pytest.mark.parametrize("limit", ["backoffLimit", "backoffLimitPerIndex"])
def test_a_job_without_retries_is_left_alone_unless_it_opts_in(kind, limit):
    spec = job(podReplacementPolicy="TerminatingOrFailed", **{limit: 0})["spec"]
    written = holding(kind, spec)
    assert admitted(copy.deepcopy(written)) == written

    on_pods = copy.deepcopy(spec)
    on_pods["template"]["metadata"] = {"annotations": {RETRY: "true"}}
    admitted(holding(kind, on_pods))
    admitted(holding(kind, spec, {RETRY: "true"}))
    assert spec["podFailurePolicy"] == on_pods["podFailurePolicy"] == IGNORE_DISRUPTIONS
    with pytest.raises(InvalidFieldError, match=f"metadata: annotation {RETRY}: 'yes' is neither true nor false"):
        admitted(holding(kind, spec, {RETRY: "yes"}))


@pytest.mark.parametrize(("kind", "kept"), [("Job", True), ("JobSet", True), ("CronJob", False)])
def test_a_stored_policy_is_put_back_only_where_it_cannot_change(kind, kept):
    stored = holding(kind, job(backoffLimit=0, podFailurePolicy=IGNORE_DISRUPTIONS)["spec"])
    same, without = copy.deepcopy(stored), job(backoffLimit=0)["spec"]
    admit(same, context(), stored=stored)
    admit(holding(kind, without), context(), stored=stored)
    assert same == stored
    assert ("podFailurePolicy" in without) is kept


def test_a_cron_job_loses_the_policy_with_its_retries():
    stored = admitted(holding("CronJob", job()["spec"]))
    spec = stored["spec"]["jobTemplate"]["spec"] | {"backoffLimit": 0}
    [warning] = admit(holding("CronJob", spec), context(), stored=stored)
    assert "podFailurePolicy is removed" in warning
    assert "podFailurePolicy" not in spec


def test_the_top_owners_queue_counts_before_its_templates():
    made = job(labels={"runai/queue": "red"})
    made["spec"]["template"]["metadata"] = {"labels": {"runai/queue": "blue"}}
    admitted(made)
    made["metadata"]["labels"] = {}
    with pytest.raises(InvalidFieldError, match=r"spec\.template\.metadata: label runai/queue"):
        admitted(made)


def test_distributed_work_on_nvlink_claims_a_domain_of_its_own():
    made = admitted(indexed(), **NVLINK)
    spec, domain = made["spec"]["template"]["spec"], made["metadata"]["annotations"][DOMAIN]
    assert spec["resourceClaims"] == [{"name": "muster-compute-domain", "resourceClaimTemplateName": domain}]
    assert spec["containers"][0]["resources"]["claims"] == [{"name": "muster-compute-domain"}]
    assert reapplied(made, indexed(), **NVLINK)["spec"]["template"]["spec"] == spec

    admit(made, context(**NVLINK), nonce="a copy")
    (claim,) = spec["resourceClaims"]
    assert claim["resourceClaimTemplateName"] == made["metadata"]["annotations"][DOMAIN] != domain


@pytest.mark.parametrize(
    ("made", "settings", "gets_one"),
    [
        (indexed(labels={"run.ai/MNNVL": "Required"}), {"compute_domains": True}, True),
        (indexed(), {"compute_domains": True}, False),
        (indexed(annotations={DOMAIN: "forged"}), NVLINK | {"compute_domains": False}, False),
        (indexed(labels={"run.ai/MNNVL": "None"}), NVLINK, False),
        (indexed(owners=[{"kind": "JobSet", "controller": True}]), NVLINK, False),
        (indexed(gpus=0), NVLINK, False),
        (job(), NVLINK, False),
    ],
)
def test_who_gets_a_domain(made, settings, gets_one):
    admitted(made, **settings)
    assert (DOMAIN in made["metadata"]["annotations"]) == gets_one
    assert ("resourceClaims" in made["spec"]["template"]["spec"]) == gets_one


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "spec.template.spec.containers is missing"),
        ({"template": template(), "namespace": "kube-system"}, "is a system namespace"),
        ({"template": template() | {"metadata": {"namespace": "blue"}}}, "spec.template.metadata.namespace"),
        ({"template": template(1, nodeName="n0")}, "spec.template.spec.nodeName"),
        ({"template": template(), "distributedTraining": {"workers": {"minReplicas": 2}}}, "minReplicas"),
    ],
)
def test_a_bad_runai_job_is_refused(fields, message):
    with pytest.raises(InvalidFieldError, match=message):
        admitted(manifest("run.ai/v1", "RunaiJob", **fields))
