import pytest


@pytest.fixture
def muster(muster, server):
    return muster.with_env(MUSTER_API_URL=server.url, MUSTER_TOKEN="token")


@pytest.mark.parametrize(
    "line",
    [
        "access grant viewer --user a@example.com",
        "access grant viewer --user a@example.com --cluster --tenant",
        "policy delete -t training -p vision -d research",
        "subscription create mail -p vision --cluster",
        "asset create compute two -p vision --cluster",
        "asset volume share corpus",
    ],
)
def test_a_command_takes_exactly_one_scope(muster, server, line):
    assert "exactly one of --project, --department, --cluster" in muster(line, code=2).stderr
    assert server.requests == []


def test_a_data_volume_is_shared_with_the_cluster_by_its_name(muster, server):
    volume = dict.fromkeys(["description", "originPvcName", "projectId", "projectName", "clusterId"], "")
    volume |= dict.fromkeys(["createdAt", "updatedAt"], "2026-01-01T00:00:00Z") | {"createdBy": "", "updatedBy": ""}
    volume |= {"id": "7", "name": "corpus", "sharedScopes": []}
    shared = {"scopeType": "cluster", "scopeId": "", "scopeName": "cluster"}
    server.routes["datavolumes"] = lambda _: (200, {"datavolumes": [volume], "next": None})
    server.routes["datavolumes/7/shared-scopes"] = lambda _: (200, {"sharedScopes": [shared]})
    assert muster("asset volume share corpus --cluster").stdout == "corpus is shared with cluster.\n"
    assert server.requests[-1].body == {"add": [{"scopeType": "cluster", "scopeId": ""}]}
    assert "no data volume 'other'" in muster("asset volume share other --cluster", code=5).stderr
