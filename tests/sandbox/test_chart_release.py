"""A release's life on a real API server. There is no kubelet, so its pods never start."""

import json
import shutil
import subprocess

import pytest

from muster.sandbox import chart, programs
from muster.sandbox.control_plane import NAMESPACE, ControlPlane

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

VALUES = "--set=nats.tls.enabled=true,postgresql.tls.enabled=true,ingress.enabled=true,api.url=https://muster.example"
KEPT_SECRETS = {"muster-admin", "muster-notifier", "muster-nats", "muster-postgresql"}


@pytest.fixture
def cluster(tmp_path):
    with ControlPlane(tmp_path) as started:
        yield started


def helm(cluster, *arguments):
    env = {"KUBECONFIG": str(cluster.kubeconfig), "HOME": str(cluster.kubeconfig.parent)}
    command = [programs.find("helm"), *arguments, f"--namespace={NAMESPACE}"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def found(cluster, kinds):
    items = json.loads(cluster.kubectl("get", kinds, "-A", "-l=app.kubernetes.io/name=muster", "-o=json"))["items"]
    return {each["metadata"]["name"]: each for each in items}


def secrets(cluster):
    return {name: each.get("data") for name, each in found(cluster, "secrets").items()}


def test_an_upgrade_changes_crds_but_no_secret_and_uninstalling_leaves_the_data(cluster, tmp_path):
    notes = helm(cluster, "install", "muster", chart.CHART, "--create-namespace", VALUES)
    assert "muster login application --server https://muster.example --client-id muster-admin" in notes
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster.apply(json.dumps({"apiVersion": "run.ai/v1", "kind": "Project", "metadata": {"name": "red"}, "spec": {}}))
    first, classes = secrets(cluster), found(cluster, "priorityclasses").keys()
    pods = {name: each["spec"] for name, each in found(cluster, "deployments,statefulsets").items()}

    newer = shutil.copytree(chart.CHART, tmp_path / "newer")
    definition = newer / "definitions/projects.yaml"
    definition.write_text(definition.read_text().replace("    - muster\n", "    - muster\n    - newer\n", 1))
    helm(cluster, "upgrade", "muster", newer, VALUES)
    assert "newer" in found(cluster, "crds")["projects.run.ai"]["spec"]["names"]["categories"]
    assert secrets(cluster) == first
    assert {name: each["spec"] for name, each in found(cluster, "deployments,statefulsets").items()} == pods
    assert helm(cluster, "get", "manifest", "muster").count("\nkind: Namespace\n") == 3
    helm(cluster, "rollback", "muster", "1")
    assert secrets(cluster) == first

    helm(cluster, "uninstall", "muster")
    assert not found(cluster, "mutatingwebhookconfigurations,deployments,statefulsets,daemonsets,clusterroles")
    assert secrets(cluster) == {name: first[name] for name in KEPT_SECRETS}
    assert found(cluster, "priorityclasses").keys() == classes >= {"train", "muster-reservation"}
    claims = found(cluster, "persistentvolumeclaims")
    assert set(claims) == {"data-muster-nats-0", "data-muster-postgresql-0"}
    spaces = found(cluster, "namespaces")
    assert set(spaces) == {"muster-agent-keys", "muster-credentials", "runai-reservation"}
    assert not any("deletionTimestamp" in each["metadata"] for each in (claims | spaces).values())
    assert cluster.kubectl("get", "projects.run.ai", "-o=name").split() == ["project.run.ai/red"]

    helm(cluster, "install", "muster", chart.CHART)
    assert {name for name, data in secrets(cluster).items() if data and data == first[name]} == KEPT_SECRETS


def test_crds_that_were_applied_by_hand_are_taken_over_but_not_anothers_namespace(cluster):
    chart.install_definitions(cluster)
    cluster.kubectl("create", "namespace", "runai-reservation")
    with pytest.raises(AssertionError, match="cannot be imported into the current release"):
        helm(cluster, "install", "muster", chart.CHART)
    force = ["--force-conflicts"] if helm(cluster, "version", "--short").startswith("v4") else []
    helm(cluster, "install", "muster", chart.CHART, "--take-ownership", *force)
    assert len(found(cluster, "crds")) == len(list(chart.CHART.glob("definitions/*.yaml")))
    assert set(found(cluster, "namespaces")) == {"muster-agent-keys", "muster-credentials"}
