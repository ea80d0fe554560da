"""Muster as users install it: from a wheel, away from the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sandbox import Sandbox

CHECKOUT = Path(__file__).parents[2]
WORK = """
{apiVersion: run.ai/v1, kind: Project, metadata: {name: default}, spec: {deservedGpus: 1}}
---
apiVersion: v1
kind: Pod
metadata: {name: train, namespace: default}
spec:
  schedulerName: muster
  containers: [{name: main, image: pytorch, resources: {limits: {nvidia.com/gpu: 1}}}]
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_installed_wheel_plans_and_schedules(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout

    uv = (sys.executable, "-m", "uv", "--quiet")
    run(*uv, "build", "--out-dir=dist", CHECKOUT)
    run(*uv, "venv", f"--python={sys.executable}", "env")
    run(*uv, "pip", "install", "--python=env", "-c", CHECKOUT / "requirements.lock", *tmp_path.glob("dist/*.whl"))
    muster = tmp_path / "env" / "bin" / "muster"

    with Sandbox(tmp_path / "sandbox", muster=[muster]) as sandbox:
        sandbox.up("--nodes=1")
        (tmp_path / "work.yaml").write_text(WORK)
        (tmp_path / "nodes.json").write_text(sandbox.kubectl("get", "nodes", "-o", "json"))
        planned = json.loads(run(muster, "plan", "-f", "nodes.json", "-f", "work.yaml", "-o", "json"))
        assert [(pod["name"], pod["node"]) for pod in planned["pods"]] == [("train", "node-0")]

        sandbox.kubectl("apply", "-f", tmp_path / "work.yaml")
        sandbox.kubectl("wait", "--for=condition=Ready", "--timeout=60s", "pod/train")
