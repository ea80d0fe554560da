"""Runs the chart's bundled servers without a kubelet: their own commands, variables and files, as local processes."""

import base64
import os
import re
from pathlib import Path

from muster.sandbox import programs
from muster.sandbox.loopback import HOST, connect_problem, reserve_port
from muster.sandbox.process import Process, unprivileged


class Pods:
    """Mount points move into `folder`, and names and ports onto loopback."""

    def __init__(self, manifests, folder):
        self._objects = {(each["kind"], each["metadata"]["name"]): each for each in manifests}
        self._folder, self._ports = folder, {}

    def port(self, number, replica=0):
        if (number, replica) not in self._ports:
            self._ports[number, replica] = reserve_port()
        return self._ports[number, replica]

    def secret(self, name):
        return {key: base64.b64decode(value).decode() for key, value in self._objects["Secret", name]["data"].items()}

    def environment(self, name, replica=0):
        """Also writes the pod's files, which the variables may name."""
        return self._prepare(name, replica)[1]

    def server(self, name, program, port, replica=0):
        command, env = self._prepare(name, replica)
        env["PATH"] = f"{programs.find(program).parent}:{os.defpath}"
        listening = self.port(port, replica)
        root = self._folder / f"{name}-{replica}"
        for path in (root, *root.rglob("*")) if (owner := unprivileged()) else ():
            os.chown(path, owner["user"], owner["group"])
        return Process(root.name, self._folder, command, lambda: connect_problem(listening), env, **owner)

    def _prepare(self, name, replica):
        workload = next(each for (_, known), each in self._objects.items() if known == name and _has_pods(each))
        pod, root = workload["spec"]["template"]["spec"], self._folder / f"{name}-{replica}"
        [container] = pod["containers"]
        mounts = {each["mountPath"]: each["name"] for each in container["volumeMounts"] if "subPath" not in each}
        volumes = {each["name"]: each for each in pod["volumes"]}

        def localise(text):
            text = re.sub(rf"(?<![\w/.]){'(' + '|'.join(mounts) + ')'}\b", rf"{root}\1", text)
            text = re.sub(r"muster-nats-(\d)\.[\w.-]+:6222", lambda m: f"localhost:{self.port(6222, int(m[1]))}", text)
            text = re.sub(r"muster-\w+\.muster-system\.svc", "localhost", text)
            text = text.replace("0.0.0.0", HOST).replace("listen_addresses=*", f"listen_addresses={HOST}")
            return re.sub(r"(?<=[:=])(4222|6222|8222|5432)\b", lambda m: str(self.port(int(m[0]), replica)), text)

        for mount_point, volume in mounts.items():
            (folder := Path(f"{root}{mount_point}")).mkdir(parents=True, exist_ok=True)
            for path, text in self._files(volumes.get(volume, {}), localise).items():
                (folder / path).parent.mkdir(exist_ok=True)
                (folder / path).write_text(text)
                (folder / path).chmod(0o600)
        env = {}
        for variable in container["env"]:
            source = variable.get("valueFrom", {})
            if reference := source.get("secretKeyRef"):
                env[variable["name"]] = self.secret(reference["name"])[reference["key"]]
            elif source:
                env[variable["name"]] = root.name
            else:
                env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], localise(variable["value"]))
        return [localise(word) for word in container.get("command", ())], env

    def _files(self, volume, localise):
        if "configMap" in volume:
            data = self._objects["ConfigMap", volume["configMap"]["name"]]["data"]
            return {name: localise(text) for name, text in data.items()}
        if "secret" in volume:
            return self.secret(volume["secret"]["secretName"])
        secrets = [each["secret"] for each in volume.get("projected", {}).get("sources", ()) if "secret" in each]
        return {item["path"]: self.secret(each["name"])[item["key"]] for each in secrets for item in each["items"]}


def _has_pods(manifest):
    return manifest["kind"] in ("Deployment", "DaemonSet", "StatefulSet")
