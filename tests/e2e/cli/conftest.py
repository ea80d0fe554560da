import pytest

from tests.support.cli import Cli
from tests.support.waiting import eventually


@pytest.fixture
def muster(sandbox, tmp_path):
    """Someone who has never signed in, and whose default sandbox is running."""
    (tmp_path / "state" / "muster").mkdir(parents=True)
    (tmp_path / "state" / "muster" / "sandbox").symlink_to(sandbox.folder)
    return Cli(tmp_path)


@pytest.fixture
async def teams(site, muster):
    """Two projects with a quota of 2 each, in a pool of 4 GPUs. Their names."""
    pool, names = site.name("main"), [site.name("team-a"), site.name("team-b")]
    await site.pool()
    await site.nodes("node", gpus=4, **{"nvidia.com/gpu.memory": "81920", "run.ai/type": "fast"})
    await eventually(lambda: muster(f"nodepool describe {pool}", code=None).exit_code == 0)
    for name in names:
        muster(f"project create {name} --node-pool {pool} --gpu-quota 2 --default-node-pools {pool}")
    yield names
    admin = muster.with_env(MUSTER_SANDBOX=site.sandbox.folder)
    for name in names:
        for workload in admin.json(f"list -p {name}"):
            admin(f"workload delete {workload['name']} -p {name}", code=None)
    for name in names:
        await eventually(lambda name=name: admin(f"project delete {name}", code=None).exit_code == 0, every=0.3)
