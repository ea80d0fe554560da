"""The real Argo CD, from conda-forge, syncing a Git repository in a folder to a sandbox."""

import asyncio
import subprocess
from contextlib import asynccontextmanager

import yaml
from yarl import URL

from muster.proto.k8s.meta import Kind
from muster.sandbox import fetch
from muster.sandbox.loopback import HOST, connect_problem, reserve_port
from muster.sandbox.process import Process
from muster.sandbox.programs import cache_folder
from tests.support.frameworks import install
from tests.support.private_network import in_private_network
from tests.support.programs import environment
from tests.support.waiting import eventually

_API = "argoproj.io/v1alpha1"
APPLICATION = Kind(_API, "Application", "applications", namespaced=True)
_PROJECT = Kind(_API, "AppProject", "appprojects", namespaced=True)


class ArgoCd:
    def __init__(self, site, repository, env):
        self._site, self._repository, self._env = site, repository, env
        self._namespace = site.name("argocd")
        repository.mkdir()
        self._git("init")

    async def push(self, application, manifests, annotations=None):
        """Commit an application's manifests, and have it sync them with self-heal. Returns the commit."""
        (self._repository / application).mkdir(exist_ok=True)
        (self._repository / application / "all.yaml").write_text(yaml.safe_dump_all(manifests))
        self._git("add", ".")
        self._git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Change")
        commit = self._git("rev-parse", "HEAD")
        spec = {
            "project": "default",
            "source": {"repoURL": self._repository.as_uri(), "path": application, "targetRevision": commit},
            "destination": {"server": "https://kubernetes.default.svc"},
            "syncPolicy": {"automated": {"selfHeal": True}},
        }
        metadata = {"namespace": self._namespace, "annotations": annotations or {}}
        await self._site.apply(_API, "Application", application, metadata, spec=spec)
        return commit

    async def status(self, application):
        return (await self._site.kube.get(APPLICATION, f"{self._namespace}/{application}")).get("status", {})

    async def differs_in(self, application, resources):
        """Wait until a fresh comparison of Git with the cluster finds just these, as `Kind/name`, out of sync."""

        async def found():
            assert await self._compare(application) == resources
            return True

        await eventually(found)

    async def _compare(self, application):
        key, refresh = f"{self._namespace}/{application}", "argocd.argoproj.io/refresh"
        await self._site.kube.merge_patch(APPLICATION, key, {"metadata": {"annotations": {refresh: "hard"}}})

        async def refreshed():
            found = await self._site.kube.get(APPLICATION, key)
            return refresh not in found["metadata"].get("annotations", {}) and found["status"]

        status = await eventually(refreshed, every=0.2)
        assert not status.get("conditions")
        return [f"{each['kind']}/{each['name']}" for each in status["resources"] if each.get("status") != "Synced"]

    async def has_synced(self, application, commit):
        async def synced():
            status = await self.status(application)
            operation = status.get("operationState", {})
            assert operation.get("phase") == "Succeeded", status
            return operation["syncResult"]["revision"] == commit

        await eventually(synced, seconds=90, every=0.2)

    def _git(self, *arguments):
        command = ["git", "-C", self._repository, *arguments]
        return subprocess.run(command, env=self._env, check=True, capture_output=True, text=True).stdout.strip()


@asynccontextmanager
async def argo_cd(site, folder):
    argocd = await asyncio.to_thread(_fetched, "argocd-cli=3.4.3", "argocd")
    redis = await asyncio.to_thread(_fetched, "redis-server=8.8.0", "redis-server")
    namespace, repository = site.name("argocd"), folder / "repository"
    await _install(site, namespace)
    kubeconfig = yaml.safe_load(site.sandbox.kubeconfig.read_text())
    kubeconfig["contexts"][0]["context"]["namespace"] = namespace
    (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    settings = {"KUBECONFIG": folder / "kubeconfig", "ARGOCD_FAKE_IN_CLUSTER": "true", "ARGOCD_GPG_ENABLED": "false"}
    env = environment(site.sandbox, folder, TMPDIR=folder, ARGOCD_PLUGINSOCKFILEPATH=folder, **settings)

    cache_port, port = reserve_port(), reserve_port()
    cache = [redis, "--bind", HOST, "--port", str(cache_port), "--save", "", "--dir", folder]
    use_cache = f"--redis={HOST}:{cache_port}"
    server = [argocd, use_cache, "--disable-tls", f"--address={HOST}", f"--port={port}"]
    server += [f"--metrics-address={HOST}", f"--metrics-port={reserve_port()}"]
    controller = [argocd, use_cache, f"--repo-server={HOST}:{port}", "--repo-server-plaintext"]
    ports = cache_port, port, URL(kubeconfig["clusters"][0]["cluster"]["server"]).port

    def acting_as(name):
        return env | {"ARGOCD_BINARY_NAME": f"argocd-{name}"}

    with (
        Process("redis", folder, cache, lambda: connect_problem(cache_port), env),
        Process("repo-server", folder, server, lambda: connect_problem(port), acting_as("repo-server")),
    ):
        # The controller has no option for the address of its metrics.
        async with in_private_network("controller", folder, controller, acting_as("application-controller"), ports):
            yield ArgoCd(site, repository, env)


def _fetched(package, program):
    prefix = cache_folder() / "programs" / package.replace("=", "-")
    fetch.from_conda_forge(package, prefix)
    return prefix / "bin" / program


async def _install(site, namespace):
    await asyncio.gather(install(site.kube, APPLICATION), install(site.kube, _PROJECT))
    await site.apply("v1", "Namespace", namespace)
    metadata = {"namespace": namespace, "labels": {"app.kubernetes.io/part-of": "argocd"}}
    await site.apply("v1", "ConfigMap", "argocd-cm", metadata)
    await site.apply("v1", "Secret", "argocd-secret", metadata, stringData={"server.secretkey": "unused"})
    spec = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    await site.apply(_API, "AppProject", "default", metadata, spec=spec)
