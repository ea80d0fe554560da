"""Builds the API request's body from a submit command's flags."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from muster.cli.errors import Exit, fail, fail_on, warn
from muster.cli.submit.flags import Flag, flags_of
from muster.cli.submit.values import Body, put
from muster.proto.api import submission
from muster.proto.api.submission import BODIES, AnyRequest
from muster.proto.workload_types import TYPES, TypeInfo
from muster.workloads.masters import pod_fields, without_gpus

T = TypeVar("T")

JUPYTER_IMAGE, JUPYTER_PORT = "quay.io/jupyter/scipy-notebook", 8888


@dataclass(frozen=True)
class Kind:
    info: TypeInfo
    framework: str = ""

    @property
    def noun(self) -> str:
        return f"{self.framework} training" if self.framework else self.info.name

    @property
    def flags(self) -> list[Flag]:
        return flags_of(BODIES[self.info].spec)


TRAINING, WORKSPACE, INFERENCE = (Kind(TYPES[name]) for name in ("training", "workspace", "inference"))


@dataclass
class Arguments:
    """What a submit command was given."""

    flags: Mapping[Flag, Any]
    name: str = ""
    name_prefix: str = ""
    words: list[str] = field(default_factory=list)
    """Those after `--`."""
    command: bool = False
    jupyter: bool = False
    run_as_user: bool = False
    no_master: bool = False
    master_args: str | None = None
    master_no_gpus: bool = False


def request_of(kind: Kind, given: Arguments) -> AnyRequest:
    """It still lacks its project."""
    if given.name and given.name_prefix:
        warn(f"--name-prefix is not used, since the workload has the name {given.name}")
    if stray := next((flag for flag in given.flags if flag not in kind.flags), None):
        fail(f"{stray.name} does not apply to this {kind.noun}", Exit.USAGE)
    spec = _spec(given)
    body: Body = {
        "name": given.name or given.name_prefix or kind.noun.split()[0].lower(),
        "useGivenNameAsPrefix": not given.name,
        "projectId": "",
        "spec": spec,
    }
    if kind.framework:
        body |= _master(spec, given, kind.framework)
        spec["distributedFramework"] = kind.framework
    return _converted(body, BODIES[kind.info].request, given)


def update_of(given: Arguments) -> submission.InferenceUpdate:
    if not (spec := _spec(given)):
        fail("nothing to change; pass a flag such as --image", Exit.USAGE)
    return _converted({"spec": spec}, submission.InferenceUpdate, given)


def _converted(body: Body, shape: type[T], given: Arguments) -> T:
    """An error names the flag, and not the field that it fills."""
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError as error:
        what, _, where = str(error).partition(" - at `$.")
        path = where.rstrip("`").removeprefix("spec.")
        flag = next((flag.name for flag in given.flags if path.startswith(flag.path.removesuffix("[]"))), path)
        fail(f"{flag}: {what[:1].lower()}{what[1:]}; see --help", Exit.USAGE)


def _spec(given: Arguments) -> Body:
    spec: Body = {}
    for flag, text in given.flags.items():
        with fail_on(ValueError, prefix=flag.name, code=Exit.USAGE):
            put(spec, flag.path.removesuffix("[]"), _value(flag, text))
    if given.command and not given.words:
        fail("--command needs a command after --, as in: --command -- python train.py", Exit.USAGE)
    if given.words:
        spec["command" if given.command else "args"] = shlex.join(given.words)
    if given.run_as_user:
        groups = ",".join(str(group) for group in os.getgroups() if group != os.getgid())
        mine = {"runAsUid": os.getuid(), "runAsGid": os.getgid(), "supplementalGroups": groups or None}
        spec["security"] = mine | spec.get("security", {})
    if spec.get("security", {}).keys() & {"runAsUid", "runAsGid", "supplementalGroups"}:
        spec["security"]["uidGidSource"] = "custom"
    if given.jupyter:
        _add_jupyter(spec)
    _resolve_gpus(spec.get("compute", {}))
    return spec


def _value(flag: Flag, given: Any) -> Any:
    if not flag.metavar:
        return given if flag.parse is str else flag.parse("")
    if not flag.path.endswith("[]"):
        return flag.parse(given)
    return [item for value in map(flag.parse, given) for item in (value if isinstance(value, list) else [value])]


def _add_jupyter(spec: Body) -> None:
    spec.setdefault("image", JUPYTER_IMAGE)
    if "command" not in spec:
        spec["command"] = "start-notebook.sh"
        spec["args"] = f"--ServerApp.base_url=/${{RUNAI_PROJECT}}/${{RUNAI_JOB_NAME}} {spec.get('args', '')}".strip()
    if not any(url["container"] == JUPYTER_PORT for url in spec.get("exposedUrls", ())):
        put(spec, "exposedUrls", [{"container": JUPYTER_PORT, "toolType": "jupyter-notebook", "toolName": "Jupyter"}])


def _resolve_gpus(compute: Body) -> None:
    """`-g 0.5` is a portion of one device, and a portion or an amount of memory implies its type and one device."""
    devices = compute.get("gpuDevicesRequest")
    if devices is not None and devices % 1:
        if devices > 1 or compute.keys() & {"gpuPortionRequest", "gpuMemoryRequest"}:
            way_out = "for parts of several GPUs, write -g 2 --gpu-portion-request 0.5"
            fail(f"-g {devices:g}: a fraction is below 1, and is the only request for GPUs; {way_out}", Exit.USAGE)
        compute["gpuPortionRequest"], devices = devices, 1
    for name, request_type in (("gpuPortionRequest", "portion"), ("gpuMemoryRequest", "memory")):
        if name in compute:
            compute.setdefault("gpuRequestType", request_type)
            devices = 1 if devices is None else devices
    if devices is not None:
        compute["gpuDevicesRequest"] = int(devices)


def _master(spec: Body, given: Arguments, framework: str) -> Body:
    """JAX has no master, and MPI's is a launcher, which the API makes without GPUs."""
    differs = given.master_args is not None or given.master_no_gpus
    if given.no_master and differs:
        fail("--no-master cannot go with --master-args or --master-no-gpus", Exit.USAGE)
    if framework == "JAX" and differs:
        fail("JAX has no master, so --master-args and --master-no-gpus do not apply", Exit.USAGE)
    if not differs or (framework == "MPI" and given.master_args is None):
        return {"masterSpecSameAsWorker": not given.no_master and framework not in ("JAX", "MPI")}
    master = pod_fields(spec)
    if given.master_args is not None:
        master["args"] = given.master_args
    if given.master_no_gpus or framework == "MPI":
        master["compute"] = without_gpus(spec.get("compute", {}))
    return {"masterSpecSameAsWorker": False, "masterSpec": master}
