import re

import pytest

from muster.cli.main import COMMANDS

HEAVY = {"aiohttp", "asyncio", "asyncpg", "cryptography", "kubernetes_asyncio", "nats", "numpy", "rich", "yaml"}


def imported(muster, line):
    process = muster.spawn(line, python=("-X", "importtime", "-m", "muster"))
    report = process.communicate()[1].decode()
    assert process.returncode == 0, report
    return {row.rpartition("|")[2].strip() for row in report.splitlines()}


def test_help_imports_no_command(muster):
    modules = imported(muster, "--help")
    assert "typer" in modules
    assert modules.isdisjoint({*HEAVY, "msgspec", "ssl"})


def test_a_list_imports_nothing_heavy(muster, server):
    server.routes["workloads"] = lambda _: (200, {"workloads": [], "next": None})
    modules = imported(muster.with_env(MUSTER_API_URL=server.url, MUSTER_TOKEN="token"), "workload list")
    assert "muster.cli.client.session" in modules
    assert modules.isdisjoint(HEAVY)


def lines(menu, before=""):
    for section in menu.values():
        for name, entry in section.items():
            if isinstance(entry.target, str):
                yield f"{before}{name}", entry.target
            else:
                yield from lines(entry.target, f"{before}{name} ")


def test_every_command_loads(muster):
    for line in {target: line for line, target in lines(COMMANDS)}.values():
        assert muster(f"{line} --help").stdout.startswith(f"Usage: muster {line} "), line


@pytest.mark.parametrize(("line", "meant"), [("worklaod", "'workload'"), ("training sumbit", "'submit'")])
def test_a_mistyped_command_gets_a_suggestion(muster, line, meant):
    assert f"Did you mean {meant}" in muster(line, code=2).stderr


def test_every_summary_says_what_its_command_acts_on():
    def summaries(table):
        for entry in (entry for section in table.values() for entry in section.values()):
            yield entry.summary
            yield from () if isinstance(entry.target, str) else summaries(entry.target)

    assert [text for text in summaries(COMMANDS) if re.search(r"^\w+ (one|them)(\.|'s)", text)] == []
