import pytest

from muster.infra.kube import Cache, Client, Watch, client
from muster.proto.k8s.meta import Kind, Object, ObjectMeta
from muster.proto.resources.pod_groups import PodGroup
from tests.support.parts import ACCOUNT, kubeconfig_like
from tests.support.waiting import eventually


class Note(Object, kw_only=True):
    """A ConfigMap, of which one with binary data is made unreadable."""

    KIND = Kind("v1", "ConfigMap", "configmaps", namespaced=True)
    data: dict[str, str] = {}
    binary_data: None = None


class Notes:
    def __init__(self, kube, namespace):
        self.kube, self.namespace, self.events = kube, namespace, []

    async def put(self, name, text="", **fields):
        metadata = {"namespace": self.namespace, "name": name, "labels": {"note": "yes"}}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": text}}
        return (await self.kube.apply(manifest | fields))["metadata"]["uid"]

    async def delete(self, name):
        await self.kube.delete(Note, f"{self.namespace}/{name}")

    def watch(self, kube=None, **options):
        return Watch(
            kube or self.kube,
            Note,
            lambda note: self.events.append((note.metadata.name, note.data["text"])),
            lambda key, uid: self.events.append((key.partition("/")[2], "deleted", uid)),
            on_invalid=lambda meta, error: self.events.append((meta.name, "invalid", error)),
            namespace=self.namespace,
            labels="note",
            **options,
        )

    async def saw(self, *expected):
        await eventually(lambda: len(self.events) >= len(expected), every=0.01)
        assert self.events == list(expected)
        self.events.clear()


@pytest.fixture
def notes(kube, namespace):
    return Notes(kube, namespace)


async def test_it_lists_every_page_before_it_is_synced_then_follows(notes, start, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    uids = [await notes.put(name) for name in "abcde"]
    watch = start(notes.watch())
    assert watch.problem == "loading"
    await watch.synced.wait()
    assert (len(notes.events), watch.problem) == (5, "")
    await notes.saw(*[(name, "") for name in "abcde"])
    await notes.put("a", "x" * 900_000)
    await notes.delete("b")
    await notes.saw(("a", "x" * 900_000), ("b", "deleted", uids[1]))


async def test_a_cut_stream_resumes_with_back_off_and_a_long_outage_is_a_problem(notes, start, relay):
    watch = start(notes.watch(relay.kube, silence_seconds=1.5))
    await notes.put("a")
    await notes.saw(("a", ""))
    relay.cut()
    await notes.put("a", "1")
    await notes.put("a", "2")
    assert "no answer from the API server" in await eventually(lambda: watch.problem)
    assert relay.connections < 25
    relay.mend()
    await notes.saw(("a", "1"), ("a", "2"))
    assert not watch.problem


async def test_a_silent_stream_is_replaced(notes, start, relay):
    await start(notes.watch(relay.kube, silence_seconds=1.5)).synced.wait()
    await notes.put("a")
    await notes.saw(("a", ""))
    relay.silence()
    await notes.put("b")
    await notes.saw(("b", ""))


async def test_an_expired_version_leads_to_a_list_that_reports_what_was_missed(kube, notes, start, relay):
    async def create(name):
        group = PodGroup(metadata=ObjectMeta(namespace=notes.namespace, name=name))
        return (await kube.create(group))["metadata"]["uid"]

    def on_change(group):
        notes.events.append(("changed", group.metadata.uid))

    def on_delete(_, uid):
        notes.events.append(("deleted", uid))

    gone, old, same = [await create(name) for name in ("gone", "reborn", "same")]
    watch = start(Watch(relay.kube, PodGroup, on_change, on_delete, namespace=notes.namespace))
    await notes.saw(("changed", gone), ("changed", old), ("changed", same))
    relay.cut()
    for name in ("gone", "reborn"):
        await kube.delete(PodGroup, f"{notes.namespace}/{name}")
    new = await create("reborn")
    watch._version = "1"  # Older than the CRD, so the server answers 410 as it would after a long outage.
    relay.mend()
    await notes.saw(("deleted", old), ("changed", new), ("deleted", gone))


async def test_bookmarks_keep_a_quiet_watchs_version_fresh(notes, start):
    watch = start(notes.watch(silence_seconds=4.5))
    await watch.synced.wait()
    listed = int(watch._version)
    await notes.put("unselected", metadata={"namespace": notes.namespace, "name": "unselected"})
    await eventually(lambda: int(watch._version) > listed)
    assert notes.events == []


async def test_an_unreadable_object_is_reported_and_stops_nothing(notes, start):
    error = "Expected `null`, got `object` - at `$.binaryData`"
    uid = await notes.put("listed", binaryData={"b": "AA=="})
    await start(notes.watch()).synced.wait()
    await notes.put("watched", binaryData={"b": "AA=="})
    await notes.put("watched", "mended")
    await notes.delete("listed")
    await notes.saw(
        ("listed", "invalid", error), ("watched", "invalid", error), ("watched", "mended"), ("listed", "deleted", uid)
    )


def test_an_object_nested_as_deeply_as_the_server_allows_is_read():
    nested = b'{"metadata": {"name": "deep"}, "spec": ' + b"[" * 9_990 + b"]" * 9_990 + b"}"
    assert client.decode(nested, Object).metadata.name == "deep"


@pytest.mark.slow
async def test_lost_permissions_are_a_problem_until_they_return(kube, notes, start, control_plane, tmp_path):
    meta, rbac = {"namespace": notes.namespace, "name": "reader"}, "rbac.authorization.k8s.io"
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta}

    async def issue_token():
        await kube.create(account)
        request = await kube.post(ACCOUNT, f"{notes.namespace}/reader", "token", {"spec": {}})
        return request["status"]["token"]

    token = await issue_token()
    path = kubeconfig_like(control_plane.kubeconfig, tmp_path / "config", token="expired")
    await notes.put("a")
    async with Client(path) as reader:
        watch = start(notes.watch(reader, silence_seconds=1.5))
        await eventually(lambda: "401" in watch.problem)
        kubeconfig_like(path, path, token=token)
        await eventually(lambda: "403" in watch.problem)
        role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "view"}
        binding = {"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": meta, "roleRef": role}
        await kube.create(binding | {"subjects": [{"kind": "ServiceAccount", **meta}]})
        await notes.saw(("a", ""))
        await eventually(lambda: not watch.problem)
        await kube.delete(await kube.discover(f"{rbac}/v1", "RoleBinding"), f"{notes.namespace}/reader")
        await eventually(lambda: "403" in watch.problem)
        watch.task.cancel()


async def test_a_cache_keeps_the_objects(kube, notes, start):
    await notes.put("a", "1")
    cache = start(Cache(kube, Note, namespace=notes.namespace, labels="note"))
    await cache.synced.wait()
    assert cache.objects[f"{notes.namespace}/a"].data == {"text": "1"}
    await notes.delete("a")
    await eventually(lambda: not cache.objects)


async def test_an_object_whose_callback_raises_is_skipped_and_the_others_are_delivered(kube, notes, start):
    seen = []

    def on_change(note):
        if note.metadata.name == "a":
            raise ZeroDivisionError
        seen.append(note.metadata.name)

    for name in "ab":
        await notes.put(name)
    await start(Watch(kube, Note, on_change, lambda *_: 1 / 0, namespace=notes.namespace, labels="note")).synced.wait()
    await notes.delete("b")
    await notes.put("c")
    await eventually(lambda: seen == ["b", "c"])
