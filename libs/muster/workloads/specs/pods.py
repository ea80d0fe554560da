"""Builds a pod template from a spec."""

from typing import NamedTuple

import msgspec

from muster.proto import labels
from muster.proto.api.submission import CommonSpec, WorkspaceSpec
from muster.proto.api.submission_parts import Compute, NodeToleration, Security, Storage
from muster.proto.gangs import WorkloadType
from muster.workloads.specs import security
from muster.workloads.specs.compute import resources
from muster.workloads.specs.context import NotAllowedError, SubmitContext
from muster.workloads.specs.fields import Manifest, absolute_path, compact, included, refuse_if, required
from muster.workloads.specs.init_containers import git_init_containers, s3_init_containers
from muster.workloads.specs.metadata import annotations_of, labels_of
from muster.workloads.specs.process import environment, split_words
from muster.workloads.specs.storage import Claim, volumes_of

WORKLOAD_LABEL = "muster.dev/workload"
"""A label of its pods, by which its Services find them. No user can set it."""
HOME = "/home/muster"
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "CriticalAddonsOnly")


class Pod(NamedTuple):
    template: Manifest
    claims: list[Claim]


def selector(context: SubmitContext, workload_type: WorkloadType) -> dict[str, str]:
    return {WORKLOAD_LABEL: context.name, labels.WORKLOAD_TYPE: workload_type}


def pod_of(
    spec: CommonSpec, where: str, context: SubmitContext, workload_type: WorkloadType, container_name: str = "main"
) -> Pod:
    compute, storage, security_spec = spec.compute or Compute(), spec.storage or Storage(), spec.security or Security()
    amounts, volumes = resources(compute, f"{where}.compute"), volumes_of(storage, f"{where}.storage", context)
    security_context = security.container_security_context(security_spec, f"{where}.security", context)
    first = git_init_containers(storage.git, f"{where}.storage.git", context, volumes, security_context)
    first += s3_init_containers(storage.s3, f"{where}.storage.s3", context, volumes, security_context)
    if compute.large_shm_request:
        volumes.add({"emptyDir": {"medium": "Memory"}}, "/dev/shm", f"{where}.compute.largeShmRequest")
    variables = environment(spec, where, context, amounts.variables | ({"HOME": HOME} if spec.create_home_dir else {}))
    if spec.create_home_dir:
        at = f"{where}.createHomeDir: the variable HOME"
        home = absolute_path(next(each.get("value") for each in variables if each["name"] == "HOME"), at)
        if not volumes.has(home):
            volumes.add({"emptyDir": {}}, home, at)
    image = required(spec.image, f"{where}.image")
    refuse_if(image.split() != [image], f"{where}.image", "it has white space in it")
    container = compact(
        name=container_name,
        image=image,
        imagePullPolicy=spec.image_pull_policy,
        command=split_words(spec.command, f"{where}.command", context),
        args=split_words(spec.args, f"{where}.args", context),
        workingDir=spec.working_dir,
        env=variables,
        resources=compact(requests=amounts.requests, limits=amounts.limits),
        volumeMounts=volumes.mounts,
        securityContext=security_context,
        readinessProbe=_readiness(spec, f"{where}.probes.readiness", context),
    )
    if isinstance(spec, WorkspaceSpec):
        refuse_if(spec.terminate_after_preemption, f"{where}.terminateAfterPreemption")
        deletes = spec.auto_deletion_time_after_completion_seconds is not None
        refuse_if(deletes, f"{where}.autoDeletionTimeAfterCompletionSeconds")
        container |= compact(stdin=spec.stdin or None, tty=spec.tty or None)
    pod = compact(
        initContainers=first,
        containers=[container],
        volumes=volumes.volumes,
        imagePullSecrets=_pull_secrets(spec, f"{where}.imagePullSecrets", context),
        terminationGracePeriodSeconds=spec.termination_grace_period_seconds,
    )
    own = selector(context, workload_type)
    pod |= security.pod_security_fields(security_spec, f"{where}.security", context)
    pod |= _placement(spec, where, context, own)
    metadata = compact(
        labels=labels_of(spec.labels, f"{where}.labels", context) | own,
        annotations=annotations_of(spec.annotations, f"{where}.annotations", context) | amounts.annotations,
    )
    _check_service_selectors(metadata["labels"], f"{where}.labels", context)
    return Pod({"metadata": metadata, "spec": pod}, volumes.claims)


def _check_service_selectors(pod_labels: dict[str, str], where: str, context: SubmitContext) -> None:
    for name, wanted in context.selectors.items():
        by_choice = wanted.keys() - {WORKLOAD_LABEL, labels.WORKLOAD_TYPE}
        if by_choice and wanted.items() <= pod_labels.items() and not context.administrator:
            raise NotAllowedError(f"{where}: they would draw the traffic of Service {name}; choose others")


def _pull_secrets(spec: CommonSpec, where: str, context: SubmitContext) -> list[Manifest]:
    for secret, at in included(spec.image_pull_secrets, where):
        refuse_if(secret.user_credential, f"{at}.userCredential")
    return [
        {"name": context.check_secret(secret.name, f"{at}.name")}
        for secret, at in included(spec.image_pull_secrets, where)
    ]


def _readiness(spec: CommonSpec, where: str, context: SubmitContext) -> Manifest | None:
    if not spec.probes or not (probe := spec.probes.readiness):
        return None
    at = f"{where}.handler.httpGet"
    get = required(probe.handler.http_get if probe.handler else None, at)
    if get.host:  # The kubelet would call it from the node's network.
        context.require("hostNetwork", f"{at}.host")
    return compact(
        httpGet=compact(path=get.path, port=required(get.port, f"{at}.port"), host=get.host, scheme=get.scheme),
        initialDelaySeconds=probe.initial_delay_seconds,
        periodSeconds=probe.period_seconds,
        timeoutSeconds=probe.timeout_seconds,
        successThreshold=probe.success_threshold,
        failureThreshold=probe.failure_threshold,
    )


def _placement(spec: CommonSpec, where: str, context: SubmitContext, peers: dict[str, str]) -> Manifest:
    """`peers` are the labels that select the workload's own pods."""
    affinity: Manifest = {}
    if spec.node_affinity_required and spec.node_affinity_required.node_selector_terms:
        nodes = msgspec.to_builtins(spec.node_affinity_required)
        affinity["nodeAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": nodes}
    if pod_affinity := spec.pod_affinity:
        term = {
            "labelSelector": {"matchLabels": peers},
            "topologyKey": required(pod_affinity.key, f"{where}.podAffinity.key"),
        }
        affinity["podAffinity"] = (
            {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]}
            if pod_affinity.type == "Preferred"
            else {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        )
    return compact(
        schedulerName=context.scheduler,
        nodeSelector=compact(**{labels.NODE_TYPE: spec.node_type}),
        affinity=affinity,
        tolerations=[_toleration(each, at, context) for each, at in included(spec.tolerations, f"{where}.tolerations")],
    )


def _toleration(given: NodeToleration, at: str, context: SubmitContext) -> Manifest:
    operator = given.operator or ("Equal" if given.value else "Exists")
    refuse_if(operator == "Exists" and given.value, f"{at}.value", "the operator Exists takes none")
    refuse_if(given.seconds and given.effect != "NoExecute", f"{at}.seconds", "it goes only with the effect NoExecute")
    if not given.key or given.key in _CONTROL_PLANE:
        context.require("privileged", f"{at}.key, which would admit it to the control plane's nodes")
    effect = None if given.effect == "Any" else given.effect
    return compact(key=given.key, operator=operator, value=given.value, effect=effect, tolerationSeconds=given.seconds)
