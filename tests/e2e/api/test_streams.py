"""Logs, exec, port-forward and tools, through the real kube-apiserver to the simulated kubelet."""

import asyncio
import json
import random
import re
from datetime import UTC, datetime

import aiohttp
import pytest
import uvloop
from yarl import URL

from muster.infra.kube import Client, channels
from muster.proto.api.streams import Channel
from muster.proto.k8s.pods import Pod
from muster.proto.resources import Project
from tests.support import runai_jobs
from tests.support.identity import at, new_user, replica, sign_in
from tests.support.sandbox import query
from tests.support.site import job_spec
from tests.support.streams import Lab, browser, connect, log, to_the_end
from tests.support.waiting import eventually

CHATTY = {"muster.dev/log-seconds": "0.05"}
SSH_KEYS = {"name": "ssh", "secret": {"secretName": "mpi-ssh"}}


@pytest.fixture
async def lab(site, api):
    return await Lab(site, api).set_up()


def runs_in(lines):
    """The step numbers of each run, after checking that none is missing or repeated."""
    runs = []
    for line in lines:
        if "no container runs here" in line:
            runs.append([])
        elif "step" in line:
            runs[-1].append(int(line.split()[-1]))
    assert all(steps == list(range(1, len(steps) + 1)) for steps in runs), lines
    return runs


async def refusal(api, path, **params):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
        await connect(api, path, **params)
    return refused.value.status


async def gets_in(client, path):
    try:
        async with connect(client, f"{path}/exec", command=["true"]) as socket:
            return (await to_the_end(socket))[2]["exitCode"] == 0
    except aiohttp.WSServerHandshakeError:
        return False


async def test_a_log_is_followed_from_pending_through_a_new_pod_to_the_end(lab, api, site):
    await lab.running("blocker", gpus=1)
    spec = {"template": runai_jobs.template(log_seconds=0.05)}
    path = await lab.listed(await site.apply("run.ai/v1", "RunaiJob", "j", {"namespace": lab.namespace}, spec=spec))
    await api.get(f"{path}/logs", expect=409)
    async with log(api, path, follow=True) as followed:
        await followed.until("notice", "waiting for a node: ")
        assert not followed.lines
        await site.end("a", "blocker")
        first = (await followed.until("source"))["pod"]
        await followed.until("log", "step 3")
        await site.kube.post(Pod, f"{lab.namespace}/{first}", "eviction", {"metadata": {"name": first}})
        second = (await followed.until("source"))["pod"]
        await followed.until("log", "step 3")
        finish = {"metadata": {"annotations": {"muster.dev/run-seconds": "0"}}}
        await site.kube.merge_patch(Pod, f"{lab.namespace}/{second}", finish)
        assert (await followed.until("end"))["phase"] == "Completed"
    assert len(runs_in(followed.lines)) == 2
    assert followed.lines[-1] == "[simulated] exited with code 0"

    async with log(api, path, tail=2, timestamps=True) as read:
        await read.until("end")
    assert [line.split(" ", 1)[1] for line in read.lines] == followed.lines[-2:]


@pytest.mark.slow
async def test_a_log_goes_on_through_a_restart_of_the_container_and_of_the_kubelet(lab, api, site):
    path = await lab.running("p", annotations=CHATTY)
    await api.get(f"{path}/logs", params={"previous": "true"}, expect=409)

    async def kubelet_answers():
        async with log(api, path, tail=1) as once:
            return await once.until("end")

    async with log(api, path, follow=True) as followed:
        await followed.until("log", "step 2")
        await site.sandbox.restart("simulated-kubelet")
        await eventually(kubelet_answers, every=0.2)  # The log of a run that has ended is tried only a few times.
        started, now = (await lab.pod("p")).runs("main").state.running.started_at, datetime.now(UTC)
        restarted = {
            "name": "main",
            "restartCount": 1,
            "lastState": {"terminated": {"exitCode": 9, "startedAt": started, "finishedAt": now}},
            "state": {"running": {"startedAt": datetime.fromtimestamp(int(now.timestamp()) + 2, UTC)}},
        }
        patch = {"status": {"containerStatuses": [restarted]}}
        await site.kube.merge_patch(Pod, f"{lab.namespace}/p", patch, subresource="status")
        await followed.until("notice", "has restarted")
        await followed.until("log", "step 2")
    assert len(runs_in(followed.lines)) == 2
    async with log(api, path, previous=True) as before:
        await before.until("end")
    assert before.lines[-1] == "[simulated] exited with code 9"
    assert followed.lines[: len(before.lines)] == before.lines


async def test_exec_and_port_forward_carry_bytes_both_ways(lab, api, site):
    path, other = await lab.running("p"), await lab.running("other")
    async with connect(api, f"{path}/exec", command=["sh", "-c", "echo 'a  b'; reboot; exit 3"]) as socket:
        out, err, end = await to_the_end(socket)
    assert (out, end) == (b"a  b\n", {"exitCode": 3, "error": "", "code": 0})
    assert b"no container runs here" in err

    data = random.Random(1).randbytes(2**20 - 1)
    async with connect(api, f"{path}/exec", command=["cat"], stdin=True) as socket:
        await socket.send_bytes(b"\0" + data)
        await socket.send_bytes(bytes([Channel.CLOSE_STDIN]))
        out, _, end = await to_the_end(socket)
    assert (out, end["exitCode"]) == (data, 0)

    async with connect(api, f"{path}/exec", command=["stty", "size"], stdin=True, tty=True) as socket:
        await socket.send_bytes(b'\4{"width": 132, "height": 43}')
        assert (await to_the_end(socket))[0] == b"43 132\r\n"
    async with connect(api, f"{path}/exec", command=["cat"], stdin=True) as socket:
        await socket.send_str("hello")
        assert (await to_the_end(socket))[2]["code"] == 400

    async with connect(api, f"{path}/port-forward", port=7) as socket:
        await socket.send_bytes(b"\0" + data)
        echoed = b""
        while len(echoed) < len(data):
            echoed += (await socket.receive_bytes(timeout=30))[1:]
    assert echoed == data
    async with connect(api, f"{path}/port-forward", port=1) as socket:
        assert "connection refused" in (await to_the_end(socket))[2]["error"]

    assert await refusal(api, f"{path}/exec", command=["true"], pod="other") == 404
    assert await refusal(api, f"{other}/exec", command=["true"], container="nope") == 404
    assert await refusal(api, f"{path}/exec", command="ls -l") == 400
    await api.get(f"{path}/logs", params={"pod": "other"}, expect=404)
    await api.get(f"{path}/port-forward", params={"port": 7}, expect=400)
    audited = f"SELECT array_agg(entity_name) FROM audit_log WHERE path LIKE '%{path}/%' AND status = 101"
    assert {"p (sh in p/main)", "p (port 7 of p)"} <= set(await query(site.sandbox.database_url, audited))


async def test_a_slow_reader_on_uvloop_gets_the_end_of_a_commands_output(lab, site):
    await lab.running("p")

    async def cat():
        got = {Channel.STDOUT: b"", Channel.END: b""}
        async with Client(site.sandbox.kubeconfig) as kube:
            socket = await channels.open_exec(kube, f"{lab.namespace}/p", "main", ["cat"], stdin=True, tty=False)
            for _ in range(32):
                await socket.send_bytes(b"\0" + bytes(2**15))
            await socket.send_bytes(bytes([Channel.CLOSE_STDIN, Channel.STDIN]))
            async for message in socket:
                got[message.data[0]] += message.data[1:]
                await asyncio.sleep(0.01)  # So that reading is paused when the API server closes.
        return got

    got = await asyncio.to_thread(uvloop.run, cat())  # The services' event loop, with its own TLS.
    assert len(got[Channel.STDOUT]) == 2**20
    assert channels.exit_code(got[Channel.END]) == 0


async def test_a_pod_with_more_power_than_its_project_allows_is_for_administrators(lab, api, site):
    path, researcher = await lab.running("p", hostNetwork=True), await lab.member()
    assert await refusal(researcher, f"{path}/exec", command=["true"]) == 403
    assert await refusal(researcher, f"{path}/port-forward", port=7) == 403
    assert await gets_in(api, path)
    await site.kube.merge_patch(Project, lab.namespace, {"spec": {"allow": ["hostNetwork"]}})
    await eventually(lambda: gets_in(researcher, path))


async def test_a_pod_with_a_secret_that_its_project_may_not_use_is_for_administrators(lab, api, site):
    def sidecar(**fields):
        return {"initContainers": [{"name": "side", "image": "none", "restartPolicy": "Always", **fields}]}

    named = {"name": "payroll"}
    ways = {
        "volume": {"volumes": [{"name": "v", "secret": {"secretName": "payroll"}}]},
        "projected": {"volumes": [{"name": "v", "projected": {"sources": [{"secret": named}]}}]},
        "variable": {"env": [{"name": "A", "valueFrom": {"secretKeyRef": named | {"key": "a"}}}]},
        "variables": sidecar(envFrom=[{"secretRef": named}]),
    }
    await site.apply("v1", "Secret", "payroll", {"namespace": lab.namespace}, stringData={"a": "b"})
    tool = {"muster.dev/exposed-urls": '[{"container": 8888}]'}
    paths = await asyncio.gather(*(lab.running(name, annotations=tool, **spec) for name, spec in ways.items()))
    researcher = await lab.member()
    for path in paths:
        assert await refusal(researcher, f"{path}/exec", command=["true"]) == 403
    assert await refusal(researcher, f"{path}/port-forward", port=7) == 403
    async with browser() as tab:
        page = await tab.get((await researcher.get(f"{path}/urls"))["urls"][0]["link"])
        assert page.status == 403
        way_out = f"give that Secret the label muster.dev/project={lab.namespace}"
        assert re.search(f"pod variables.*'payroll'.*{way_out}", await page.text())
    assert await gets_in(api, path)

    site.sandbox.kubectl("label", "secret/payroll", "-n", lab.namespace, f"muster.dev/project={lab.namespace}")
    assert await gets_in(researcher, path)
    await site.kube.merge_patch(Project, lab.namespace, {"spec": {"secrets": ["another"]}})

    async def is_refused():
        return not await gets_in(researcher, path)

    await eventually(is_refused)


async def test_pull_secrets_and_a_workloads_own_secrets_keep_nobody_out(lab, site):
    here, researcher = {"namespace": lab.namespace}, await lab.member()
    spec = job_spec(0, imagePullSecrets=[{"name": "registry"}], volumes=[SSH_KEYS])
    job = await site.apply("batch/v1", "Job", "mpi", here, spec=spec)
    # As the MPI Operator does for an MPIJob.
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "mpi", "uid": job["metadata"]["uid"]}
    await site.apply("v1", "Secret", "mpi-ssh", here | {"ownerReferences": [owner]}, stringData={"a": "b"})
    own, other = await lab.listed(job), await lab.running("other", volumes=[SSH_KEYS])
    await eventually(lambda: gets_in(researcher, own))
    assert await refusal(researcher, f"{other}/exec", command=["true"]) == 403


async def test_a_tool_for_named_people_is_not_reached_by_a_forwarded_port_or_a_shell(lab, api):
    name, colleague = (await new_user(api))["username"], await lab.member()
    await api.grant("user", name, "L1 researcher")
    exposed = json.dumps([{"container": 7, "authorizedUsers": [name]}])
    path = await lab.running("nb", annotations={"muster.dev/exposed-urls": exposed})
    assert await refusal(colleague, f"{path}/port-forward", port=7) == 403
    assert await refusal(colleague, f"{path}/exec", command=["true"]) == 403
    await (await connect(colleague, f"{path}/port-forward", port=6006)).close()
    for client in (await sign_in(api, name), api):
        assert await gets_in(client, path)
        await (await connect(client, f"{path}/port-forward", port=7)).close()


@pytest.mark.slow
async def test_streams_are_bounded_and_end_when_access_is_lost(lab, api):
    path = await lab.running("p", annotations={"muster.dev/exposed-urls": '[{"container": 8888}]'})
    demoted, deleted = await lab.member(), await lab.member()
    sockets = await asyncio.gather(*(connect(demoted, f"{path}/port-forward", port=7) for _ in range(64)))
    assert await refusal(demoted, f"{path}/port-forward", port=7) == 429
    await asyncio.gather(*(socket.close() for socket in sockets[1:]))

    (tool,) = (await deleted.get(f"{path}/urls"))["urls"]
    async with browser() as tab, log(deleted, path, follow=True) as followed:
        await tab.get(tool["link"])
        kernel = await tab.ws_connect(tool["url"])
        rules = await api.get("/authorization/access-rules", params={"filterBy": f"subjectId=={demoted.name}"})
        await api.delete(f"/authorization/access-rules/{rules['accessRules'][0]['id']}")
        await api.delete(f"/apps/{deleted.app['id']}")
        assert (await to_the_end(sockets[0]))[2]["code"] == 403
        assert (await followed.until("error"))["code"] == 401
        assert (await kernel.receive(timeout=30)).type in (aiohttp.WSMsgType.CLOSE, aiohttp.WSMsgType.CLOSED)
        assert (await tab.get(tool["url"])).status == 401


async def test_a_link_opens_one_tool_once_and_the_tool_sees_no_credentials(lab, api):
    exposed = [
        {"container": 6006},
        {"container": 8888, "toolType": "jupyter-notebook"},
        {"container": 9000, "authorizedUsers": ["someone@example.com"]},
        {"container": 1},
    ]
    annotations = {"muster.dev/exposed-urls": json.dumps(exposed)}
    path, other = await lab.running("nb", annotations=annotations), await lab.running("nb2", annotations=annotations)
    jupyter, board, dead = (await api.get(f"{path}/urls"))["urls"]
    neighbour = (await api.get(f"{other}/urls"))["urls"][0]
    base = f"/{lab.namespace}/nb/"
    assert jupyter["url"].endswith(base)
    assert len({URL(each["url"]).host for each in (jupyter, board, dead, neighbour, {"url": api.url})}) == 5

    async with browser() as tab, browser() as stranger:
        assert (await tab.get(jupyter["url"], headers=api.headers)).status == 401
        assert (await (await tab.get(jupyter["link"])).json())["path"] == base
        assert (await stranger.get(jupyter["link"])).status == 401
        (cookie,) = tab.cookie_jar
        assert (await stranger.get(neighbour["url"], cookies={cookie.key: cookie.value})).status == 401
        assert (await tab.post(jupyter["url"], headers={"Origin": api.url})).status == 403

        cookies = {"muster-console": "secret", "_xsrf": "1"}
        answer = await tab.put(f"{jupyter['url']}a%20b?x=1", data=bytes(2**21), headers=api.headers, cookies=cookies)
        seen = await answer.json()
        assert (seen["method"], seen["path"], seen["bodyBytes"]) == ("PUT", f"{base}a%20b?x=1", 2**21)
        assert seen["headers"]["Cookie"] == "_xsrf=1"
        assert "Authorization" not in seen["headers"]
        assert f"http://{seen['headers']['Host']}{base}" == jupyter["url"]

        answer = await tab.get(jupyter["url"], params=[("set-cookie", "muster-tool=x"), ("set-cookie", "a=b; Path=/")])
        assert answer.headers.getall("Set-Cookie") == ["a=b; Path=/"]

        async with tab.ws_connect(f"{jupyter['url']}api/kernels", protocols=["other", "echo"]) as kernel:
            await kernel.send_str("hello")
            assert (kernel.protocol, await kernel.receive_str(timeout=30)) == ("echo", "hello")
            for size in (0, 125, 126, 2**16, 3 * 2**20):
                await kernel.send_bytes(data := random.Random(size).randbytes(size))
                assert await kernel.receive_bytes(timeout=30) == data
        assert kernel.close_code == 1000
        assert (await tab.get(dead["link"])).status == 502


@pytest.mark.slow
async def test_without_a_wildcard_no_tool_has_a_url(lab, api, sandbox, tmp_path):
    path = await lab.running("nb", annotations={"muster.dev/exposed-urls": '[{"container": 8888}]'})
    with replica(sandbox, tmp_path, tools_url="") as url:
        refused = await at(url, api).get(f"{path}/urls", expect=409)
    assert f"muster port-forward nb -p {lab.namespace} 8888" in refused["message"].splitlines()
