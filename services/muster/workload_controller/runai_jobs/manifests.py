"""The pods and the Service of a RunaiJob. Pods get every field of its templates, even those that Muster ignores."""

from copy import deepcopy
from typing import Any

import msgspec

from muster.infra.kube import Manifest
from muster.proto import labels
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.meta import Object
from muster.proto.k8s.pods import Container, Named
from muster.proto.manifests import ManifestMap
from muster.proto.resources.runai_jobs import RunaiJobStatus
from muster.proto.units import InvalidFieldError
from muster.proto.validation import convert_field
from muster.workload_controller.runai_jobs.pods import RESTART
from muster.workloads.kinds.runai import RunaiJob, Slot, role_template, stated_fields

MASTER_PORT = 29500
ELASTIC_RESTARTS = 100
"""How often torchrun regroups in place. Its workers fail whenever a member leaves, and its own default is never."""


class RawJob(Object, kw_only=True):
    KIND = RunaiJob.KIND
    spec: Manifest = {}
    status: RunaiJobStatus = msgspec.field(default_factory=RunaiJobStatus)

    def typed(self) -> RunaiJob:
        job = convert_field({"spec": self.spec}, RunaiJob)
        job.metadata = self.metadata
        return job


class _Container(Container, kw_only=True):
    env: list[Named] | None = None


class PodMaker:
    def __init__(self, raw: RawJob, job: RunaiJob, slots: list[Slot], project: str, scheduler: str) -> None:
        self._job, self._slots, self._project, self._scheduler = job, slots, project, scheduler
        roles = {slot.role for slot in slots}
        self._templates = {role: role_template(ManifestMap(deepcopy(raw.spec)), role) for role in roles}

    def pod(self, rank: int, restart: int) -> Manifest:
        """Raises `InvalidFieldError`."""
        slot = self._slots[rank]
        template = self._templates[slot.role]
        spec: Manifest = {"restartPolicy": "Never", "schedulerName": self._scheduler} | stated_fields(template.spec)
        if slot.role:
            spec |= {"hostname": slot.name, "subdomain": self._job.metadata.name}
            if spec.get("hostNetwork"):  # It would otherwise not resolve its peers.
                spec.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
        for field in spec.keys() & {"containers", "initContainers"}:
            spec[field] = [self._with_environment(container, rank, restart) for container in spec[field]]
        # A template may set no other metadata, since its pods are made with the controller's rights.
        metadata = _owned(self._job, slot.name) | {
            "labels": template.labels.texts() | slot.labels,
            "annotations": template.annotations.texts() | {RESTART: str(restart)},
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _with_environment(self, container: Manifest, rank: int, restart: int) -> Manifest:
        """Kubernetes expands `$(NAME)` from earlier entries. The user's may use ours, and torchrun's follow theirs."""
        try:
            read = msgspec.convert(container, _Container)
        except msgspec.ValidationError as error:
            raise InvalidFieldError(f"env of container {container.get('name')}: {error}".replace("`", "")) from None
        own, general = {variable.name for variable in read.env or ()}, self._general(rank)
        in_force = general | {name: f"$({name})" for name in own}
        torchrun = self._torchrun(in_force, rank, restart, read) if self._slots[rank].role else {}

        def entries(values: dict[str, Any]) -> list[Manifest]:
            return [{"name": name, "value": str(value)} for name, value in values.items() if name not in own]

        return container | {"env": [*entries(general), *(container.get("env") or ()), *entries(torchrun)]}

    def _general(self, rank: int) -> dict[str, Any]:
        meta = self._job.metadata
        variables = {"RUNAI_JOB_NAME": meta.name} | ({"RUNAI_PROJECT": self._project} if self._project else {})
        if not self._slots[rank].role:
            return variables | {"JOB_COMPLETION_INDEX": rank}
        leader = f"{self._slots[0].name}.{meta.name}.{meta.namespace}.svc"
        return variables | {
            "MASTER_ADDR": leader,
            "MASTER_PORT": MASTER_PORT,
            "WORLD_SIZE": len(self._slots),
            "RANK": rank,
        }

    def _torchrun(self, in_force: dict[str, Any], rank: int, restart: int, container: Container) -> dict[str, Any]:
        """torchrun takes the default of its option `--some-name` from PET_SOME_NAME, and never reads MASTER_ADDR."""
        job, address, port = self._job, in_force["MASTER_ADDR"], in_force["MASTER_PORT"]
        gpus = str((container.resources.requests | container.resources.limits).get(labels.GPU, ""))
        variables = {"PET_NPROC_PER_NODE": gpus if gpus.isdecimal() and gpus != "0" else 1}
        if job.elastic:
            return variables | {
                "PET_NNODES": f"{job.fewest_pods}:{len(self._slots)}",
                "PET_RDZV_BACKEND": "c10d",
                "PET_RDZV_ENDPOINT": f"{address}:{port}",
                "PET_RDZV_ID": f"{job.metadata.uid}-{restart}",
                "PET_RDZV_CONF": f"is_host={int(rank == 0)}",
                "PET_MAX_RESTARTS": ELASTIC_RESTARTS,
            }
        return variables | {
            "PET_NNODES": len(self._slots),
            "PET_NODE_RANK": rank,
            "PET_MASTER_ADDR": address,
            "PET_MASTER_PORT": port,
        }


def service(job: RunaiJob) -> Manifest:
    """Peers must find each other before any of them is ready."""
    selector = {labels.JOB_NAME: job.metadata.name}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _owned(job, job.metadata.name) | {"labels": selector},
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector},
    }


def _owned(job: Object, name: str) -> Manifest:
    owner = msgspec.to_builtins(WorkloadRef.to(job)) | {"controller": True, "blockOwnerDeletion": True}
    return {"name": name, "namespace": job.metadata.namespace, "ownerReferences": [owner]}
