"""Reports from real agents and from another node's, over real NATS with the agents' one user."""

import zlib

import msgspec
import nats
import pytest
from nats.js import api
from nats.js.errors import APIError
from prometheus_client import REGISTRY

from muster.infra.bus import buckets
from muster.infra.gpu_reports import Signer
from muster.infra.kube import Client
from muster.proto.agent_keys import AgentKey
from muster.proto.labels import AGENT_KEYS_NAMESPACE
from muster.proto.permissions import INBOXES
from muster.proto.reports import GpuReport
from muster.proto.subjects import GPU_REPORTS
from muster.sandbox.control_plane import NAMESPACE
from muster.tools.doctor import agents
from tests.support.gpu_reports import Agents, Reading, key_lease
from tests.support.waiting import eventually

STREAM = buckets.stream(GPU_REPORTS)


def subject(node):
    return buckets.subject(GPU_REPORTS, buckets.escape(node))


def refused():
    families = (each for each in REGISTRY.collect() if each.name == "muster_gpu_reports_refused")
    return sum(sample.value for each in families for sample in each.samples if sample.name.endswith("_total"))


@pytest.fixture
async def as_agent(private_nats):
    """JetStream, as any node's agent can use it."""
    async with await nats.connect(private_nats.url_for("node-agent"), inbox_prefix=f"{INBOXES}.node-agent") as client:
        yield client.jetstream()


@pytest.fixture
def run_agent(serve, kubeconfig_on, private_nats, tmp_path):
    async def run_agent(node, socket, token_of=None):
        """Without a kubelet, it reports the socket that it cannot reach."""
        login = {"kubeconfig": await kubeconfig_on(token_of or node), "nats_url": private_nats.url_for("node-agent")}
        return await serve("node-agent", node_name=node, pod_resources_socket=tmp_path / socket, **login)

    return run_agent


@pytest.mark.slow
async def test_only_a_nodes_own_agent_changes_its_report(
    kube, bus, new_node, reports, run_agent, kubeconfig_on, as_agent
):
    victim, taken, signer = await new_node(simulated=False), await new_node(simulated=False), Signer()
    agent = await run_agent(victim, "first")
    true = await eventually(lambda: reports.get(victim))
    earlier = (await bus.jetstream.get_last_msg(STREAM.name, subject(victim))).data
    async with Client(await kubeconfig_on(taken)) as client:
        await client.apply(key_lease(taken, signer.public_key))

    async def send(payload, headers=None):
        """Returns once the reader is past it."""
        await as_agent.publish(subject(victim), payload, headers=headers)
        own = GpuReport(node=taken, problem=f"{hash(payload)} {headers}")
        await as_agent.publish(subject(taken), msgspec.json.encode(signer.sign(own)))
        await eventually(lambda: reports.get(taken) == own)

    false, before = GpuReport(node=victim, problem="forged"), refused()
    victims_key = msgspec.json.decode(earlier)["publicKey"]
    for payload, headers in (
        (msgspec.json.encode(false), None),
        (msgspec.json.encode(signer.sign(false)), None),
        (msgspec.json.encode(msgspec.structs.replace(signer.sign(false), public_key=victims_key)), None),
        (b"", buckets.TOMBSTONE),
        (b"{}", {"Status": "100"}),
        (zlib.compress(b" " * 10**7), {"Content-Encoding": "deflate"}),
    ):
        await send(payload, headers)
        assert reports[victim] == true
    assert refused() >= before + 5  # The one with the other node's key still waits for that to be the victim's.

    agent.process.kill()
    await run_agent(victim, "second")
    await eventually(lambda: "second" in reports[victim].problem)
    await send(earlier)
    assert "second" in reports[victim].problem

    await kube.delete(AgentKey, f"{AGENT_KEYS_NAMESPACE}/{victim}")
    await eventually(lambda: kube.list(AgentKey, AGENT_KEYS_NAMESPACE, fields=f"metadata.name={victim}"))
    await eventually(lambda: victim in reports)


@pytest.mark.slow
async def test_an_agent_that_claims_another_node_is_unready_and_unheard(
    kube, new_node, reports, run_agent, monkeypatch
):
    victim, own = await new_node(simulated=False), await new_node(simulated=False)
    agent = await run_agent(victim, "none", token_of=own)

    async def explains():
        return "only its own node's key" in (await agent.get("/readyz"))[1]

    await eventually(explains)
    assert victim not in reports
    [finding] = await agents.check(kube, NAMESPACE)
    assert finding.verdict == "failed"
    assert f"agents of {own} have published no key" in finding.message
    monkeypatch.setattr(agents, "_POLICY", "absent")
    assert "ValidatingAdmissionPolicy absent is missing" in (await agents.check(kube, NAMESPACE))[0].message


async def test_one_agent_can_neither_fill_nor_empty_the_bucket(permissions, kube, bus, start, as_agent):
    await bus.ensure(STREAM)
    for number in range(150):
        await as_agent.publish(subject(f"junk-{number}"), bytes(500_000))
    await as_agent.publish(subject("junk"), b"{}", headers={"Status": "100"})
    for payload, headers in ((bytes(600_000), None), (b"", {"Nats-Rollup": "all"})):
        with pytest.raises(APIError):
            await as_agent.publish(subject("junk"), payload, headers=headers)
    assert (await bus.ensure(STREAM)).state.bytes <= 64 * 2**20

    true, reader = start(Agents(kube, bus)), await start(Reading(kube, bus)).reader()
    await true.put(GpuReport(node="true"))
    await eventually(lambda: list(reader.reports) == ["true"] and not reader.problem)
    await true.delete("true")


async def test_the_scheduler_limits_a_bucket_that_was_made_without_limits(serve, bus, private_nats):
    unlimited = {"max_bytes": None, "max_msgs": None, "max_msg_size": -1, "discard": api.DiscardPolicy.NEW}
    await bus.ensure(STREAM.evolve(allow_rollup_hdrs=True, **unlimited))
    await serve("scheduler", nats_url=private_nats.url_for("scheduler"))

    async def limited():
        found = (await bus.ensure(STREAM)).config
        return (found.max_bytes, found.discard, bool(found.allow_rollup_hdrs)) == (64 * 2**20, "old", False)

    await eventually(limited)
