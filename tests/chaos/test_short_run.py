import subprocess
import sys

import pytest

KINDS = ["kill-binder", "pause-leader", "wipe-nats", "expire-watches", "lose-node"]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_few_faults_break_no_promise(pytestconfig):
    options = ["--seed=1", "--nats-servers=1", "--lease-seconds=6", f"--faults={len(KINDS)}", "--only", *KINDS]
    command = [sys.executable, "-m", "tests.chaos", *options]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{len(KINDS)} faults in" in result.stdout
