"""Muster as it is installed in the cluster, driven by helm, kubectl and `muster`."""

import asyncio
import base64
import json
import os
import shlex
from pathlib import Path

from muster.sandbox.chart import CHART
from muster.sandbox.control_plane import NAMESPACE
from tests.cluster.images import BASE
from tests.cluster.namespaces import ROOT
from tests.cluster.shell import run
from tests.support.cli import Cli
from tests.support.waiting import eventually

API = f"http://muster-api.{NAMESPACE}.svc"
PROJECT = "vision"

_HERE = Path(__file__).parent


def until(check):
    return asyncio.run(eventually(lambda: asyncio.to_thread(check), seconds=240, every=0.5))


def kubectl(line, namespace=PROJECT, stdin=""):
    return run("kubectl", f"--namespace={namespace}", *shlex.split(line), stdin=stdin)


def objects(what, namespace=PROJECT):
    return {each["metadata"]["name"]: each for each in json.loads(kubectl(f"get {what} -o json", namespace))["items"]}


def helm(verb, *options):
    chart = [] if verb == "uninstall" else [CHART, f"--values={_HERE / 'values.yaml'}"]
    run("helm", verb, "muster", *chart, f"--namespace={NAMESPACE}", "--wait", "--timeout=10m", *options)


def is_installed():
    return bool(objects("secrets -l owner=helm", NAMESPACE))


def provide_volumes():
    for server in ("nats", "postgresql"):
        (folder := Path("/var/lib/volumes", server)).mkdir(parents=True, exist_ok=True)
        os.chown(folder, 65532, 65532)  # The kubelet applies no fsGroup to a host's folder.
        spec = {"storageClassName": server, "capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"]}
        spec["hostPath"] = {"path": str(folder)}
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": server}, "spec": spec}
        kubectl("apply -f-", stdin=json.dumps(volume))


def administrator():
    secret = base64.b64decode(objects("secrets", NAMESPACE)["muster-admin"]["data"]["clientSecret"]).decode()
    login = {"MUSTER_API_URL": API, "MUSTER_CLIENT_ID": "muster-admin", "MUSTER_CLIENT_SECRET": secret}
    return Cli(ROOT, MUSTER_PROJECT=PROJECT, **login)


def running(program):
    """The end of a `submit` line, for one of the programs in workloads/."""
    return f"-i {BASE} --command -- python3 -c {shlex.quote((_HERE / 'workloads' / f'{program}.py').read_text())}"


def container(pod):
    """The status of a pod's container, or nothing until it has one."""
    return next(iter(objects("pods").get(pod, {}).get("status", {}).get("containerStatuses", ())), {})


def wait_for_output(pod, text):
    until(lambda: container(pod).get("ready") and text in kubectl(f"logs {pod}"))


def environment(pod):
    return dict(line.split("=", 1) for line in kubectl(f"exec {pod} -- env").splitlines())


def process_id(pod):
    """Of its container's first process, as the node and a GPU driver see it."""
    tasks = dict(line.split()[:2] for line in run("ctr", "--namespace=k8s.io", "tasks", "list").splitlines())
    return int(tasks[container(pod)["containerID"].removeprefix("containerd://")])
