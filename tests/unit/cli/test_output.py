import json

import pytest
import yaml

from muster.cli.text import table

HOSTILE = "[red]x[/red]\x1b]0;title\x07\x9b2J\u202e\nsecond line"


def user(name):
    times = dict.fromkeys(["createdAt", "updatedAt", "lastLogin"], "2026-01-01T00:00:00Z")
    return {"id": "1", "username": name, "isLocal": True, "groups": [], "createdBy": "", **times}


@pytest.fixture
def muster(muster, server):
    return muster.with_env(MUSTER_API_URL=server.url, MUSTER_TOKEN="token")


def test_users_text_is_shown_and_never_obeyed(muster, server):
    server.routes["users"] = lambda _: (200, [user(HOSTILE)])
    [row] = muster.rows("user list")
    assert row["User"] == r"[red]x[/red]\x1b]0;title\x07\x9b2J\u202e\nsecond line"
    for output, load in (("json", json.loads), ("yaml", yaml.safe_load)):
        text = muster(f"user list -o {output}").stdout
        assert text.replace("\n", "").isprintable()
        assert load(text)[0]["username"] == HOSTILE


def test_a_list_has_every_page(muster, server):
    users = [user(f"u{number}") for number in range(1100)]
    server.routes["users"] = lambda r: (200, users[int(r.query["offset"]) :][: int(r.query["limit"])])
    assert [row["User"] for row in muster.rows("user list")] == [each["username"] for each in users]


@pytest.mark.parametrize(("status", "code"), [(400, 2), (401, 3), (403, 4), (404, 5), (409, 6), (503, 7), (500, 1)])
def test_a_refusal_has_its_own_exit_code(muster, server, status, code):
    server.routes["users"] = lambda _: (status, {"code": status, "message": "no\x1b[2J"})
    assert muster("user list", code=code).stderr.startswith(r"muster: no\x1b[2J")


def test_a_mistyped_status_is_not_an_empty_list(muster):
    assert "is not one of Creating, Pending" in muster("list --status runing", code=2).stderr


def test_columns_line_up_and_only_a_terminal_cuts_the_last():
    rows = [["模型", None, "r" * 100], ["a", 0.5, ""]]
    assert table(["Name", "GPUs", "Why"], rows) == ["Name  GPUs  Why", f"模型  -     {'r' * 100}", "a     0.5   -"]
    assert table(["Name", "GPUs", "Why"], rows, width=60)[1] == f"模型  -     {'r' * 45}..."


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("project update vision --cpu-quota -0.5", "-1 is unlimited"),
        ("project update vision --cpu-quota inf", "finite"),
        ("channel update alerts", "nothing to change"),
        ("inference update llm", "nothing to change"),
        ("inference update llm -i new serve", "arguments after --"),
        ("inference update llm -g 5000", "--gpu-devices-request: expected"),
        ("inference update llm --serving-port 80", "No such option"),
    ],
)
def test_an_update_that_cannot_be_meant_is_never_sent(muster, server, line, said):
    assert said in muster(line, code=2).stderr
    assert server.requests == []


def test_a_name_with_capitals_is_found_as_written_or_else_in_lower_case(muster, server):
    users = [user("H100") | {"id": "1"}, user("h100") | {"id": "2"}, user("other") | {"id": "3"}]
    server.routes["users"] = lambda r: (200, [u for u in users if r.query["filterBy"] == f"username=={u['username']}"])
    for name, number in (("H100", 1), ("OTHER", 3)):
        server.routes[f"users/{number}/logout"] = lambda _: (200, {})
        muster(f"user logout {name}")
        assert server.requests[-1].path == f"users/{number}/logout"
