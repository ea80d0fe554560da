"""Policies, for manifests."""

import json
from copy import deepcopy

import pytest

from muster.proto.manifests import ManifestMap, nested
from muster.proto.units import InvalidFieldError
from muster.tools.manifests import read_manifests
from muster.tools.plan.loader import load
from muster.workloads import assets, policies
from muster.workloads.admission import admit, admit_scaling
from muster.workloads.admission.policy_checks.definitions import check_asset_deletion
from muster.workloads.admission.policy_checks.from_template import pod_spec
from muster.workloads.admission.policy_checks.role_templates import role_templates_of
from muster.workloads.kinds import RunaiJob
from muster.workloads.kinds.apps import Deployment, ReplicaSet
from muster.workloads.kinds.dask import DaskCluster, DaskWorkerGroup
from muster.workloads.kinds.leader_worker import LeaderWorkerSet
from tests.support import specs
from tests.support.admission import GPU, container, manifest, pod, project, template
from tests.support.admission_policies import (
    CLOSED,
    CODE,
    DATA,
    OWNED,
    TWO_GPUS,
    asset,
    deployment,
    job,
    policy,
    pytorch,
    refusal,
    under,
)
from tests.support.operators import dask_cluster, dask_workers

FULL = {
    "defaults": {
        "imagePullPolicy": "Always",
        "command": 'python "my train.py"',
        "security": {"runAsUid": 500},
        "compute": {"cpuCoreLimit": 8, "gpuMemoryRequest": "4G"},
        "environmentVariables": {"instances": [{"name": "WANDB", "value": "a$(b)"}]},
        "tolerations": {"instances": [{"name": "spot", "key": "example.com/spot"}]},
    },
    "rules": {
        "imagePullPolicy": {"canEdit": False},
        "security": {"runAsUid": {"canEdit": False}, "allowPrivilegeEscalation": {"canEdit": False}},
        "compute": {
            "cpuCoreRequest": {"defaultFrom": {"field": "compute.cpuCoreLimit", "factor": 0.5}},
            "gpuMemoryRequest": {"max": "4G"},
        },
        "environmentVariables": {"instances": {"canAdd": False, "locked": ["WANDB"]}},
        "tolerations": CLOSED,
        "storage": {"nfs": CLOSED, "emptyDirVolume": CLOSED, "configMapVolume": CLOSED},
    },
    "imposedAssets": ["data", "code"],
}


@pytest.mark.parametrize(
    "compute",
    [
        {"gpuDevicesRequest": 2, "cpuCoreRequest": 0.5, "cpuMemoryLimit": "2G", "largeShmRequest": True},
        {"gpuDevicesRequest": 2, "gpuRequestType": "portion", "gpuPortionRequest": 0.25, "gpuPortionLimit": 0.5},
        {"gpuDevicesRequest": 1, "gpuRequestType": "memory", "gpuMemoryRequest": "512Mi", "gpuMemoryLimit": "1024Mi"},
        {"gpuDevicesRequest": 1, "migProfile": "1g.10gb", "extendedResources": [{"resource": "a/b", "quantity": "1"}]},
    ],
)
def test_what_is_submitted_is_seen_as_its_own_spec(compute):
    spec = {
        "image": "i",
        "imagePullPolicy": "Never",
        "command": "python 'a b' '$(c)'",
        "createHomeDir": True,
        "environmentVariables": [{"name": "A", "value": "$(B)"}, {"name": "C", "secret": {"name": "s", "key": "k"}}],
        "compute": compute,
        "security": {"runAsUid": 5, "supplementalGroups": "2,3", "hostIpc": True, "capabilities": ["IPC_LOCK"]}
        | {"allowPrivilegeEscalation": False, "seccompProfileType": "RuntimeDefault"},
        "storage": {
            "pvc": [{"name": "volume-0", "path": "/p", "existingPvc": True, "claimName": "c", "readOnly": False}],
            "hostPath": [{"name": "volume-1", "path": "/h", "mountPath": "/m", "readOnly": True}],
            "secretVolume": [{"name": "volume-2", "secret": "s", "mountPath": "/s", "defaultMode": "0400"}],
        },
        "tolerations": [{"name": "k", "key": "k", "operator": "Exists", "effect": "Any"}],
        "labels": [{"name": "team", "value": "a"}],
        "nodePools": ["default"],
        "priorityClass": "low",
        "restartPolicy": "Never",
        "parallelism": 2,
        "completions": 3,
    }
    made = specs.training(specs.submit_context(administrator=True), **spec).owner
    (part,) = role_templates_of(ManifestMap(made), RunaiJob, "trainings")
    assert nested(pod_spec(part)) == spec


def test_defaults_and_imposed_assets_are_written_once_and_its_pods_pass():
    cluster, made = (
        under(policy(**FULL), DATA, CODE),
        job(containers=[container(imagePullPolicy="Always"), container("side")]),
    )
    admit(made, cluster)
    spec = made["spec"]["template"]["spec"]
    main, side = spec["containers"]
    assert (main["command"], "command" in side) == (["python", "my train.py"], False)
    for each in (main, side):
        assert each["securityContext"] == {"runAsUser": 500, "allowPrivilegeEscalation": False}
        assert each["resources"] == {"limits": {"cpu": "8000m"}, "requests": {"cpu": "4000m"}}
        assert each["env"] == [{"name": "WANDB", "value": "a$$(b)"}]
    assert made["spec"]["template"]["metadata"]["annotations"] == {"gpu-memory": "3815"}
    assert [mount["mountPath"] for mount in main["volumeMounts"]] == ["/data", "/code"]
    assert (len(spec["initContainers"]), spec["tolerations"][0]["key"]) == (3, "example.com/spot")

    again = deepcopy(made)
    admit(again, cluster)
    assert again == made

    token = {"name": "kube-api-access-x", "projected": {"sources": [{"configMap": {"name": "kube-root-ca.crt"}}]}}
    own = pod(**spec | {"volumes": [*spec["volumes"], token]}, annotations={"gpu-memory": "3815"}, owners=OWNED["Job"])
    admit(own, cluster)
    wired = deepcopy(own)
    admit(wired, cluster)
    assert (wired, len(own["spec"]["volumes"])) == (own, 3)


def test_what_the_api_makes_passes_unchanged_even_from_a_user():
    cluster = under(policy(**FULL), DATA, CODE)
    spec = policies.apply(
        policies.effective_policy(
            cluster.policy_set.policies.values(), "", "red", "trainings", cluster.policy_set.assets
        ),
        {},
    )
    assert spec["storage"]["nfs"] == assets.with_asset({}, cluster.policy_set.assets["data"])["storage"]["nfs"]
    made = specs.training(**spec).owner
    made["metadata"] |= {"namespace": "red", "annotations": {}}
    admitted = deepcopy(made)
    admit(admitted, cluster)
    assert admitted == made


def test_a_pull_policy_that_kubernetes_filled_in_gives_way():
    made = job(containers=[container(image="a:1", imagePullPolicy="IfNotPresent")])
    admit(made, under(policy(defaults={"imagePullPolicy": "Always"})))
    assert made["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] == "Always"


@pytest.mark.parametrize(
    ("rules", "made", "field"),
    [
        (TWO_GPUS, job(containers=[container("a", 2), container("b", 1)]), "gpuDevicesRequest"),
        (TWO_GPUS, job(2, initContainers=[container("b", 1, restartPolicy="Always")]), "gpuDevicesRequest"),
        (TWO_GPUS, job(initContainers=[container("b", 3)]), "gpuDevicesRequest"),
        (TWO_GPUS, job(2, initContainers=[container("b", 2)]), ""),
        (TWO_GPUS, pod(annotations={"gpu-fraction": "0.5", "gpu-fraction-num-devices": "3"}), "gpuDevicesRequest"),
        (TWO_GPUS, pod(3, owners=OWNED["Job"]), "gpuDevicesRequest"),
        (TWO_GPUS, pod(3, namespace="blue"), ""),
        (
            TWO_GPUS,
            manifest("batch/v1", "Job", labels={"muster.dev/workload-type": "workspace"}, template=template(3)),
            "gpu",
        ),
        (TWO_GPUS, pytorch(0, 3), "gpuDevicesRequest"),
        (TWO_GPUS, deployment(3), ""),
        ({"compute": {"gpuPortionRequest": {"max": 0.5}}}, job("0.75"), "gpuPortionRequest"),
        ({"image": {"options": ["none"]}}, job(initContainers=[container("b", image="other")]), "initContainers[0]"),
        ({"security": {"runAsUid": {"min": 1}}}, pod(securityContext={"runAsUser": 0}), "runAsUid"),
        (
            {"environmentVariables": CLOSED},
            pod(containers=[container(envFrom=[{"secretRef": {"name": "s"}}])]),
            "canAdd",
        ),
        (
            {"storage": {"hostPath": CLOSED}},
            pod(schedulerName="other", volumes=[{"name": "v", "hostPath": {"path": "/"}}]),
            "hostPath",
        ),
        ({"parallelism": {"max": 2}}, job(size={"parallelism": 3}), "parallelism"),
        ({"priorityClass": {"options": ["low"]}}, pod(labels={"priorityClassName": "high"}), "priorityClass"),
        ({"nodePools": {"options": ["a"]}}, job(nodeSelector={"runai/node-pool": "b"}), "nodePools"),
        ({"exposedUrls": {"attributes": {"container": {"required": True}}}, "category": {"required": True}}, job(), ""),
    ],
)
def test_rules_hold_wherever_a_manifest_says_it(rules, made, field):
    message = refusal(made, under(policy(rules=rules)))
    assert (field in message and "project red" in message) if field else not message


def test_roles_have_their_own_rules():
    rules = {"master": {"compute": {"gpuDevicesRequest": {"max": 1}}}, "worker": {"numWorkers": {"max": 4}}}
    cluster = under(policy("distributed", rules=rules), policy(name="unused", rules=TWO_GPUS))
    assert not refusal(pytorch(1, 8), cluster)
    assert "Master.template" in refusal(pytorch(2, 1), cluster)
    assert "numWorkers" in refusal(pytorch(1, 1, workers=5), cluster)
    roles = {"master": {}, "workers": {"replicas": 2, "template": {"spec": {"containers": []}}}}
    inheriting = manifest("run.ai/v1", "RunaiJob", template=template(2), distributedTraining=roles)
    assert "gpuDevicesRequest" in refusal(inheriting, cluster)


def test_a_runai_jobs_roles_are_checked_as_their_pods_are_made():
    def runai_job(base, **roles):
        return manifest("run.ai/v1", "RunaiJob", template=base, distributedTraining=roles)

    cluster = under(policy("distributed", rules={"worker": TWO_GPUS}))
    # An empty template is the master's own, so its pod is `spec.template` and not a worker's.
    hidden = runai_job(template(8), master={"template": {}}, workers={"template": template(1)})
    assert "gpuDevicesRequest" in refusal(hidden, cluster)
    base, own = template(1), {"spec": {"hostNetwork": False, "terminationGracePeriodSeconds": 0}}
    base["spec"] |= {"hostNetwork": True, "terminationGracePeriodSeconds": 60}
    admit(made := runai_job(base, workers={"template": own}), cluster)
    kept = made["spec"]["distributedTraining"]["workers"]["template"]["spec"]
    assert (kept["hostNetwork"], kept["terminationGracePeriodSeconds"]) == (False, 0)


def test_a_notebook_is_a_workspace_and_a_knative_service_an_inference():
    scaling = {"autoscaling": {"maxReplicas": {"max": 4}}}
    cluster = under(policy("workspaces", rules=TWO_GPUS), policy("inferences", "i", rules=scaling))
    assert "gpuDevicesRequest" in refusal(manifest("kubeflow.org/v1", "Notebook", template=template(3)), cluster)
    assert "maxReplicas" in refusal(manifest("serving.knative.dev/v1", "Service", template=template()), cluster)


def test_an_older_workload_may_shrink_and_restart_but_not_change_or_outgrow_a_limit():
    cluster = under(policy("inferences", rules=TWO_GPUS | {"autoscaling": {"maxReplicas": {"max": 4}}}))
    restarted = deployment(3, 9)
    restarted["spec"]["template"]["metadata"] = {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}
    for allowed in (deployment(3, 8), deployment(3, 0), restarted, deployment(2, 9)):
        assert not refusal(allowed, cluster, stored=deployment(3, 9))
    assert not refusal(deployment(3, 4), cluster, stored=deployment(3, 0))
    assert "gpuDevicesRequest" in refusal(deployment(4, 9), cluster, stored=deployment(3, 9))
    assert "maxReplicas" in refusal(deployment(3, 10), cluster, stored=deployment(3, 9))
    with pytest.raises(InvalidFieldError, match="maxReplicas"):
        admit_scaling(scale(5), deployment(3, 4), Deployment, cluster)


def scale(replicas):
    return manifest("autoscaling/v1", "Scale", replicas=replicas)


@pytest.mark.parametrize(
    ("adapter", "stored"),
    [
        (DaskCluster, dask_cluster(1)),
        (DaskWorkerGroup, dask_workers(1, owners=[{"kind": "DaskCluster", "name": "x", "controller": True}])),
        (ReplicaSet, deployment(1, kind="ReplicaSet")),
        (
            LeaderWorkerSet,
            manifest(
                LeaderWorkerSet.KIND.api_version,
                "LeaderWorkerSet",
                replicas=1,
                leaderWorkerTemplate={"workerTemplate": template(1)},
            ),
        ),
    ],
)
def test_no_kind_is_scaled_past_a_policy(adapter, stored):
    cluster = under(
        policy("distributed", "d", rules={"worker": {"numWorkers": {"max": 4}}}),
        policy("trainings", "t", rules={"parallelism": {"max": 4}}),
        policy("inferences", "i", rules={"autoscaling": {"maxReplicas": {"max": 4}}}),
    )
    assert admit_scaling(scale(4), stored, adapter, cluster) == []
    with pytest.raises(InvalidFieldError, match=r"numWorkers|parallelism|maxReplicas"):
        admit_scaling(scale(5), stored, adapter, cluster)


def test_only_a_controller_is_believed_about_an_owner_with_templates():
    cluster = under(policy(rules=TWO_GPUS), policy("inferences", "i", defaults={"security": {"runAsUid": 5}}))
    assert not refusal(pod(3, owners=OWNED["Job"]), cluster, by_controller=True)
    assert refusal(pod(3, owners=OWNED["Unheard"]), cluster, by_controller=True)
    assert "lacks what a policy adds" in refusal(deployment(kind="ReplicaSet", owners=OWNED["Deployment"]), cluster)
    users = ("system:serviceaccount:kube-system:job-controller", "system:serviceaccount:red:default", "ada")
    assert [cluster.is_controller(user) for user in users] == [True, False, False]


def test_a_running_pod_cannot_be_given_a_forbidden_image():
    cluster = under(policy(rules=TWO_GPUS | {"image": {"options": ["none", "new"]}}))
    assert not refusal(pod(containers=[container(gpus=3, image="new")]), cluster, stored=pod(3))
    assert "spec.image" in refusal(pod(containers=[container(gpus=3, image="bad")]), cluster, stored=pod(3))


def test_an_imposed_mount_cannot_be_shadowed():
    mounting = container(volumeMounts=[{"name": "v", "mountPath": "/data"}])
    made = job(containers=[mounting], volumes=[{"name": "v", "emptyDir": {}}])
    assert "a policy mounts something at /data" in refusal(made, under(policy(imposedAssets=["data"]), DATA))


def test_policies_and_assets_are_checked_when_saved():
    cluster = under(policy(imposedAssets=["data"]), DATA)
    assert not refusal(policy(rules=TWO_GPUS), cluster)
    assert "change WorkloadPolicy p" in refusal(policy(name="second"), cluster)
    assert "rules.compte" in refusal(policy(rules={"compte": {}}), cluster)
    assert "imposedAssets[0]" in refusal(policy(imposedAssets=["absent"]), cluster)
    assert "server" in refusal(asset("a", "nfs", server="a b", path="/", mountPath="/a"), cluster)
    with pytest.raises(InvalidFieldError, match="imposed by the trainings policy of project red"):
        check_asset_deletion("data", cluster.policy_set)


@pytest.mark.parametrize(
    ("defaults", "said"),
    [
        ({"compute": {"cpuCoreRequest": 8, "cpuCoreLimit": 2}}, "defaults.compute.cpuCoreLimit: it is below"),
        ({"compute": {"cpuCoreRequest": "500m"}}, "defaults.compute.cpuCoreRequest: write a number like"),
        ({"labels": {"instances": [{"name": "a b", "value": "c"}]}}, "defaults.labels.instances[a b].name: "),
        ({"storage": {"nfs": {"instances": [{"name": "d", "path": "/"}]}}}, "defaults.storage.nfs.instances[d].server"),
        ({"storage": {"dataVolume": {"instances": [{"id": "d", "mountPath": "/d"}]}}}, ""),
        ({"imagePullSecrets": {"instances": [{"name": "muster-credential-a"}]}}, ""),
        (FULL["defaults"], ""),
    ],
)
def test_a_default_that_no_pod_can_have_is_refused_when_it_is_saved(defaults, said):
    message = refusal(policy(defaults=defaults), under())
    assert message.startswith(said) if said else not message


def test_a_plan_has_a_policys_defaults_and_tells_of_its_refusals(tmp_path):
    rules = {"environmentVariables": CLOSED}
    documents = [project("red"), policy(defaults={"compute": {"gpuDevicesRequest": 2}}, rules=rules), job()]
    documents.append(pod(name="bad", containers=[container(env=[{"name": "A", "value": 1}])]))
    (file := tmp_path / "all.yaml").write_text("".join(f"---\n{json.dumps(each)}\n" for each in documents))
    loaded = load(read_manifests([file]), ["muster"], 0)
    assert [str(each.spec.containers[0].resources.limits.get(GPU)) for each in loaded.pods] == ["2"]
    assert [each.metadata.name for each, _ in loaded.refused] == ["bad"]
    assert any("Pod red/bad would be refused: spec.environmentVariables" in each for each in loaded.warnings)
