"""A Kubernetes control plane without a scheduler or any node: etcd, kube-apiserver and kube-controller-manager."""

import base64
import json
import signal
import ssl
from pathlib import Path
from typing import Self

from muster.sandbox import credentials, programs
from muster.sandbox.files import write_private
from muster.sandbox.loopback import HOST, connect_problem, http_problem, reserve_port
from muster.sandbox.process import Process, run

NAMESPACE = "muster-system"


class ControlPlane:
    """As a context manager, it is ready inside the block and stopped after it."""

    def __init__(self, root: Path, *api_server_flags: str) -> None:
        self._root, self._api_server_flags = root, api_server_flags
        self._folder = root / "kubernetes"
        self._port, etcd_port = reserve_port(), reserve_port()
        self._token = credentials.password(self._folder / "admin.token")
        self._controllers_token = credentials.password(self._folder / "controllers.token")
        self._certificate, self._key = credentials.certificate(self._folder / "apiserver")
        self._signing_key = credentials.private_key(self._folder / "service-accounts.key")
        self._tls = ssl.create_default_context(cafile=self._certificate)
        self.url = f"https://{HOST}:{self._port}"
        self.kubeconfig = self._write_kubeconfig(root / "kubeconfig", self._token)
        self.etcd = self._etcd(etcd_port)
        self.api_server = self._api_server(etcd_port)
        self.controller_manager = self._controller_manager()
        self.processes = [self.etcd, self.api_server, self.controller_manager]

    def __enter__(self) -> Self:
        for process in self.processes:
            process.start()
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.stop()

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        """Run kubectl as the administrator, with none of the user's own settings, and return what it printed."""
        env = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self._folder)}
        return run([programs.find("kubectl"), *arguments], f"kubectl {arguments[0]} failed", env=env, input=stdin)

    def apply(self, manifests: str) -> None:
        self.kubectl("apply", "--server-side", "--force-conflicts", "--validate=false", "-f-", stdin=manifests)

    def kubeconfig_for(self, service_account: str) -> Path:
        """A kubeconfig with the permissions of one ServiceAccount in Muster's namespace, and no others."""
        token = self.kubectl("create", "token", service_account, "--namespace", NAMESPACE, "--duration=87600h")
        return self._write_kubeconfig(self._folder / f"{service_account}.kubeconfig", token.strip())

    def _write_kubeconfig(self, path: Path, token: str) -> Path:
        name, authority = "muster-sandbox", base64.b64encode(self._certificate.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        return write_private(path, json.dumps(config, indent=2))

    def _problem(self, path: str) -> str:
        return http_problem(self._port, path, self._tls, self._token)

    def _etcd(self, port: int) -> Process:
        certificate, key = credentials.certificate(self._folder / "etcd")
        url, peer_url = f"https://{HOST}:{port}", f"https://{HOST}:{reserve_port()}"
        command: list[str | Path] = [
            programs.find("etcd"),
            f"--data-dir={self._folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            # Without this, a watch that names no resourceVersion times out after 3 s. Shorter ones keep etcd busy.
            "--experimental-watch-progress-notify-interval=1s",
        ]
        # Whoever can reach etcd owns the cluster, so both of its ports ask for the certificate.
        for side in ("--", "--peer-"):
            command += [f"{side}cert-file={certificate}", f"{side}key-file={key}"]
            command += [f"{side}trusted-ca-file={certificate}", f"{side}client-cert-auth"]
        return Process("etcd", self._root, command, lambda: connect_problem(port))

    def _api_server(self, etcd_port: int) -> Process:
        etcd_certificate, etcd_key = credentials.certificate(self._folder / "etcd")
        kubelet, _ = credentials.certificate(self._folder / "kubelet")
        caller, caller_key = credentials.certificate(self._folder / "kubelet-client")
        users = {"admin": self._token, "system:kube-controller-manager": self._controllers_token}
        lines = (f"{token},{user},{user},system:masters\n" for user, token in users.items())
        tokens = write_private(self._folder / "tokens.csv", "".join(lines))
        command: list[str | Path] = [
            programs.find("kube-apiserver"),
            f"--etcd-servers=https://{HOST}:{etcd_port}",
            f"--etcd-cafile={etcd_certificate}",
            f"--etcd-certfile={etcd_certificate}",
            f"--etcd-keyfile={etcd_key}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={self._port}",
            f"--tls-cert-file={self._certificate}",
            f"--tls-private-key-file={self._key}",
            f"--kubelet-certificate-authority={kubelet}",
            f"--kubelet-client-certificate={caller}",
            f"--kubelet-client-key={caller_key}",
            f"--token-auth-file={tokens}",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._signing_key}",
            f"--service-account-signing-key-file={self._signing_key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            *self._api_server_flags,
        ]
        process = Process("kube-apiserver", self._root, command, lambda: self._problem("/readyz"))
        process.stop_signal = signal.SIGKILL  # it keeps no data, and would wait a minute for watches to end
        return process

    def _controller_manager(self) -> Process:
        kubeconfig = self._write_kubeconfig(self._folder / "controllers.kubeconfig", self._controllers_token)
        command: list[str | Path] = [
            programs.find("kube-controller-manager"),
            f"--kubeconfig={kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--service-account-private-key-file={self._signing_key}",
            f"--root-ca-file={self._certificate}",
            f"--flex-volume-plugin-dir={self._folder / 'flex'}",
            # At the default of 20 requests a second, the pods of a large Job take half a minute to appear.
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        ]
        # No pod can be created until this controller has made the namespace's ServiceAccount.
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        return Process("kube-controller-manager", self._root, command, lambda: self._problem(account))
