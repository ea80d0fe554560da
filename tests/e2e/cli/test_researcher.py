"""A researcher's day, on simulated nodes."""

import json
import os
import pty
import signal
import socket
import subprocess

from tests.support.waiting import eventually


async def phases(muster, teams, **expected):
    def listed():
        rows = {row["Workload"]: row for row in muster.rows("workload list -A") if row["Project"] in teams}
        assert {name: row["Status"] for name, row in rows.items()} == expected
        return rows or True

    return await eventually(listed, every=0.2)


def container_of(sandbox, muster, name):
    workload = muster.json(f"describe {name}")["workload"]
    made = sandbox.kubectl("get", workload["kind"], name, "-n", workload["namespace"], "-o", "json")
    return json.loads(made)["spec"]["template"]["spec"]["containers"][0]


async def test_two_projects_share_four_gpus(site, muster, teams):
    a, b = teams
    muster(f"training submit a1 -i IMAGE -g 1 -p {a} --wait --timeout 60")
    assert "It would borrow 1 GPU" in muster(f"training submit a2 -i IMAGE -g 2 -p {a} --dry-run").stdout
    muster(f"training submit a2 -i IMAGE -g 2 -p {a} --wait --timeout 60")
    muster(f"training submit b1 -i IMAGE -g 1 -p {b} --wait --timeout 60")

    def standing():
        tree = muster(f"quota --node-pool {site.name('main')}").stdout
        _, quota, guaranteed, _, fair_share, used, borrowed, *_ = tree.partition(a)[2].split()
        assert (quota, guaranteed, fair_share, used, borrowed) == ("2", "2", "3", "3", "1")
        return True

    await eventually(standing)
    assert [w["name"] for w in muster.json(f"training submit b2 -i IMAGE -g 1 -p {b} --dry-run")["evicts"]] == ["a1"]
    muster(f"training submit b2 -i IMAGE -g 1 -p {b}")

    rows = await phases(muster, teams, a1="Pending", a2="Running", b1="Running", b2="Running")
    assert list(rows["a2"].values())[:6] == ["a2", "Training", "Running", a, "1/1", "2.00"]
    assert (rows["a1"]["Running/Req.Pods"], rows["a1"]["GPU Alloc"]) == ("0/1", "0.00")
    await eventually(lambda: "fair share" in muster.rows(f"list -p {a} --status pending")[0]["Reason"])
    why = muster(f"why a1 -p {a}").stdout
    assert "fair share" in why
    assert "Last evicted" in why
    assert "still Pending" in muster(f"wait a1 -p {a} --timeout 0", code=8).stderr
    assert "would wait" in muster(f"training submit a3 -i IMAGE -g 1 -p {a} --dry-run", code=8).stdout
    assert [row["Workload"] for row in muster.rows(f"top workloads -p {a}")] == ["a2"]
    assert [row["GPU Alloc"] for row in muster.rows("top nodes") if row["Pool"] == site.name("main")] == ["4/4"]

    muster(f"training suspend a2 -p {a}")
    await phases(muster, teams, a1="Running", a2="Stopped", b1="Running", b2="Running")
    muster(f"delete job a1 -p {a}")
    muster(f"resume a2 -p {a}")
    await phases(muster, teams, a2="Running", b1="Running", b2="Running")


async def test_the_commands_of_runai_work_as_typed(sandbox, muster, teams):
    def typed(line, **more):
        return muster(line.replace("team-a", teams[0]), **more)

    async def remove(names):
        typed(f"muster workload delete {names}")
        await phases(muster, teams)

    assert "administrator of the sandbox" in typed("muster login").stdout
    assert "which project?" in typed("muster submit a1 -i IMAGE", code=2).stderr
    typed("muster project set team-a")
    typed("muster config project team-a")
    typed("muster submit a1 -i IMAGE -g 1 -p team-a")
    typed("muster training submit a1 -i IMAGE -g 1 -p team-a", code=6)
    await remove("a1")
    typed("muster training submit a1 -i IMAGE -g 1 -p team-a")
    typed("muster training submit a2 -i IMAGE --priority build")
    await phases(muster, teams, a1="Running", a2="Running")
    for line in ("muster workload list -A", "muster list -A", "muster list jobs -p team-a", "muster list"):
        assert "\na1 " in typed(line).stdout
    assert [row["Project"] for row in muster.rows("muster list projects") if row["Default"] == "*"] == teams[:1]
    assert "1 allocated, 1 requested" in typed("muster describe job a1 -p team-a").stdout
    assert "train (preemptible)" in typed("muster training describe a1").stdout
    assert "build (non-preemptible)" in typed("muster training describe a2").stdout
    typed("muster workspace describe a2", code=5)
    await remove("a1 a2")

    typed("muster submit nb --jupyter -g 0.1")
    assert (await phases(muster, teams, nb="Running"))["nb"]["GPU Alloc"] == "0.10"
    await remove("nb")
    typed(
        "muster workspace submit nb --image IMAGE --gpu-devices-request 0.1 --external-url container=8888"
        " --name-prefix jupyter --command -- start-notebook.sh --NotebookApp.token="
    )
    await phases(muster, teams, nb="Running")
    assert container_of(sandbox, muster, "nb")["command"] == ["start-notebook.sh", "--NotebookApp.token="]
    assert muster.json("workspace connect nb")[0]["link"].startswith("http://")
    await remove("nb")
    typed("muster workspace submit nb --image IMAGE --gpu-memory-request 4G --gpu-memory-limit 12G --large-shm")
    await phases(muster, teams, nb="Running")


async def test_the_other_flags_and_types(sandbox, site, muster, teams):
    muster = muster.with_env(MUSTER_PROJECT=teams[0])
    muster(f"project update {teams[0]} --secrets hub")
    muster(
        f"training submit t -i IMAGE --node-pools {site.name('main')} --node-type fast --create-home-dir"
        " --toleration operator=Exists,key=spot --secret-volume name=hub,path=/hub --run-as-user"
        " --allow-privilege-escalation -- --out '/runs/${RUNAI_JOB_NAME}'"
    )
    muster("training pytorch submit d -i IMAGE -g 1 --workers 2")
    muster("inference submit i -i IMAGE -g 0.5 --serving-port 8000 --min-scale 1 --max-scale 1")
    rows = await phases(muster, teams, t="Running", d="Running", i="Running")
    assert rows["d"]["Running/Req.Pods"] == "3/3"
    container = container_of(sandbox, muster, "t")
    assert container["args"] == ["--out", "/runs/t"]
    assert "/hub" in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert sorted(row["Workload"] for row in muster.rows("training list")) == ["d", "t"]
    assert [row["Workload"] for row in muster.rows("inference list")] == ["i"]

    assert muster("inference update i -i NEWER -- --model 7b").stdout == "Updating inference i.\n"
    container = container_of(sandbox, muster, "i")
    assert (container["image"], container["args"]) == ("NEWER", ["--model", "7b"])
    assert container["ports"][0]["containerPort"] == 8000
    muster("inference update t -i NEWER", code=5)

    def completed(line):
        words = {"COMP_WORDS": f"muster {line}", "COMP_CWORD": str(line.count(" ") + 1)}
        return muster.with_env(_MUSTER_COMPLETE="complete_bash", **words)("").stdout.split()

    assert completed("training logs ") == ["d", "t"]
    assert completed(f"list jobs -p {site.name('')}") == teams
    assert completed("training py") == ["pytorch"]

    partly = muster("workload delete nothing i", code=5)
    assert (partly.stdout, "'nothing'" in partly.stderr) == ("Deleted i.\n", True)


async def test_logs_commands_and_ports(muster, teams):
    muster = muster.with_env(MUSTER_PROJECT=teams[0])
    muster("workspace submit w -i IMAGE")
    followed = muster("submit -i IMAGE --annotation muster.dev/run-seconds=1 --follow")
    assert followed.stdout.endswith("exited with code 0\n")
    muster("wait w --timeout 60")
    assert "simulated" in muster("logs w").stdout

    data = os.urandom(300_000)
    assert muster.spawn("exec w -i -- cat", stdin=subprocess.PIPE).communicate(data) == (data, b"")
    with muster.spawn("workspace exec w -- exit 42") as failing:
        assert failing.wait() == 42

    keyboard, terminal = pty.openpty()
    shell = muster.spawn("bash w", stdin=terminal)
    assert shell.stdout.read(len("[simulated]")) == b"[simulated]"
    os.write(keyboard, b"echo hello; exit 3\r")
    assert b"\r\nhello\r\n" in shell.communicate()[0]
    assert shell.returncode == 3
    os.close(keyboard)
    os.close(terminal)

    forwarding = muster.spawn("port-forward w :7")
    try:
        port = int(forwarding.stdout.readline().split()[1].rpartition(b":")[2])
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(b"ping")
            assert connection.recv(4) == b"ping"
    finally:
        forwarding.send_signal(signal.SIGINT)
        said = forwarding.communicate()[1]
    assert (forwarding.returncode, said) == (130, b"")
