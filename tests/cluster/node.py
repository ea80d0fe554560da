"""Runs inside the namespaces: the sandbox's control plane, and a real node with a stand-in for its GPUs."""

import asyncio
import json
from pathlib import Path

from muster.proto import labels
from muster.sandbox import credentials, programs
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.files import write_private
from muster.sandbox.loopback import http_problem
from muster.sandbox.process import Process
from tests.cluster import gpus, machine
from tests.cluster.images import PAUSE
from tests.cluster.machine import ADDRESS, BRIDGE, NODE, POD_RANGE
from tests.cluster.namespaces import READY, ROOT

KEYS = ROOT / "kubernetes"
KUBECONFIG = ROOT / "kubeconfig"
SOCKET = Path("/run/containerd/containerd.sock")


def control_plane():
    credentials.certificate(KEYS / "apiserver", ADDRESS, "10.96.0.1")
    return ControlPlane(
        ROOT,
        "--bind-address=0.0.0.0",
        f"--advertise-address={ADDRESS}",
        "--endpoint-reconciler-type=lease",
        "--kubelet-preferred-address-types=InternalIP",
    )


def containerd():
    addresses = {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": BRIDGE, "isGateway": True, "hairpinMode": True, "ipam": addresses}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    write_private(ROOT / "cni" / "pods.conflist", json.dumps(network))
    config = f"""
        version = 2
        [plugins."io.containerd.internal.v1.opt"]
        path = "/var/lib/containerd/opt"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{ROOT / "cni"}"}}
    """
    command = ["containerd", f"--config={write_private(ROOT / 'containerd.toml', config)}"]
    return _process("containerd", command, lambda: "" if SOCKET.exists() else f"there is no {SOCKET}")


def kubelet():
    certificate, key = credentials.certificate(KEYS / "kubelet", ADDRESS)
    caller, _ = credentials.certificate(KEYS / "kubelet-client")
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "tlsCertFile": str(certificate),
        "tlsPrivateKeyFile": str(key),
        "authentication": {"x509": {"clientCAFile": str(caller)}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "cgroupDriver": "cgroupfs",
        "oomScoreAdj": 0,
        "failSwapOn": False,
        "maxOpenFiles": 20000,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
    }
    command = [
        programs.find("kubelet"),
        f"--config={write_private(ROOT / 'kubelet.json', json.dumps(config))}",
        f"--kubeconfig={KUBECONFIG}",
        f"--node-ip={ADDRESS}",
        f"--node-labels=nvidia.com/gpu.present=true,{labels.NODE_GPU_MEMORY}={gpus.MEMORY_MIB}",
        f"--node-labels={labels.NODE_GPU_PRODUCT}=Simulated-GPU,nvidia.com/gpu.count={len(gpus.UUIDS)}",
    ]
    return _process("kubelet", command, lambda: http_problem(10248, "/healthz"))


def kube_proxy():
    command = [programs.find("kube-proxy"), f"--kubeconfig={KUBECONFIG}", "--proxy-mode=iptables", "--masquerade-all"]
    # Zero leaves the machine's own setting alone.
    untouched = "max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait"
    command += ["--oom-score-adj=0", *(f"--conntrack-{name}=0" for name in untouched)]
    return _process("kube-proxy", command, lambda: http_problem(10256, "/healthz"))


def kube_scheduler():
    """It places Muster's own pods."""
    command = [programs.find("kube-scheduler"), f"--kubeconfig={KUBECONFIG}", "--secure-port=0", "--leader-elect=false"]
    return _process("kube-scheduler", command, str)


def coredns():
    config = (
        f".:53 {{\nbind {ADDRESS}\nready 127.0.0.1:8181\nkubernetes cluster.local {{\nkubeconfig {KUBECONFIG}\n}}\n}}"
    )
    command = [programs.find("coredns"), "-conf", write_private(ROOT / "Corefile", config)]
    return _process("coredns", command, lambda: http_problem(8181, "/ready"))


def _process(name, command, problem):
    return Process(name, ROOT, command, problem, env={"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"})


def main():
    machine.furnish()
    servers = [containerd(), kubelet(), kube_proxy(), kube_scheduler(), coredns()]
    with control_plane() as kubernetes:
        for server in servers:
            server.start()
        kubernetes.kubectl("wait", f"node/{NODE}", "--for=condition=Ready", "--timeout=120s")
        gpus.install_driver()
        asyncio.run(gpus.serve_device_plugin(READY.touch))


if __name__ == "__main__":
    main()
