"""Creates a submission's objects: all of them, or none."""

import asyncio
from uuid import uuid4

import structlog

from muster.api.submission.context import SERVICE
from muster.api.submission.spans import trace_annotations
from muster.api.web import ProblemError
from muster.api.web.kube_objects import find
from muster.infra.kube import ApiError, Client, Manifest
from muster.infra.kube.client import collection_path, decode_answer
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.storage import PersistentVolumeClaim
from muster.workloads.kinds import Job, RunaiJob, kubeflow
from muster.workloads.kinds.apps import Deployment
from muster.workloads.kinds.knative import KnativeService
from muster.workloads.specs import Submission

ATTEMPT = "muster.dev/submission"
"""An annotation that identifies the objects of one request, so they can be removed even if a create timed out."""

_CLAIM = PersistentVolumeClaim.KIND
_OPERATORS = {
    KnativeService.KIND: "Knative Serving, which autoscaling, concurrency limits and request timeouts need,",
    kubeflow.MPIJob.KIND: "Kubeflow's MPI Operator",
    **{job.KIND: "Kubeflow's Training Operator" for job in (kubeflow.TFJob, kubeflow.XGBoostJob, kubeflow.JAXJob)},
}
_OWNERS = (RunaiJob.KIND, Deployment.KIND, *_OPERATORS)
_KINDS = {(kind.api_version, kind.name): kind for kind in (*_OWNERS, SERVICE, _CLAIM, Job.KIND)}

log = structlog.get_logger()


class Creation:
    def __init__(self, kube: Client, submission: Submission) -> None:
        self._kube, self._submission, self._attempt = kube, submission, uuid4().hex
        self._namespace, self._name = (submission.owner["metadata"][key] for key in ("namespace", "name"))
        self._others = [(service, True) for service in submission.services]  # And whether the workload owns each.
        self._tried: list[Manifest] = []

    async def dry_run_all(self) -> list[Manifest]:
        """Dry-runs every create. Returns the top owner as Kubernetes would store it, and the new claims."""
        namesakes = await asyncio.gather(*(find(self._kube, k, f"{self._namespace}/{self._name}") for k in _OWNERS))
        if taken := next(filter(None, namesakes), None):
            raise ProblemError(
                409, f"name: the project has a {taken['kind']} {self._name}; delete it or choose another"
            )
        claims = await self._new_claims()
        self._others += claims
        owner = await _post(self._kube, self._submission.owner, dry_run=True)
        await check_pods(self._kube, self._submission)
        for manifest, _ in self._others:
            await _post(self._kube, manifest, dry_run=True)
        return [owner, *(claim for claim, _ in claims)]

    async def create(self) -> Manifest:
        """After `dry_run_all`. Returns the top owner."""
        owner = await self._create(self._submission.owner, [])
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": self._name}
        for manifest, owned in self._others:
            await self._create(manifest, [reference | {"uid": owner["metadata"]["uid"]}] if owned else [])
        return owner

    async def undo(self) -> None:
        for manifest in self._tried:
            kind, key = _kind_of(manifest), f"{self._namespace}/{manifest['metadata']['name']}"
            try:
                found = await find(self._kube, kind, key)
                if found and found["metadata"].get("annotations", {}).get(ATTEMPT) == self._attempt:
                    await self._kube.delete(kind, key, uid=found["metadata"]["uid"])
            except ApiError as error:
                log.warning("cannot remove part of a failed submission", kind=kind.name, key=key, error=str(error))

    async def _new_claims(self) -> list[tuple[Manifest, bool]]:
        new = []
        for claim in self._submission.claims:
            if await find(self._kube, _CLAIM, f"{self._namespace}/{claim.name}"):
                if claim.owned:
                    raise ProblemError(409, f"{claim.where}: claim {claim.name} exists already, or is being deleted")
            elif claim.spec is None:
                raise ProblemError(400, f"{claim.where}.claimName: the project has no claim {claim.name}")
            else:
                metadata = {"name": claim.name, "namespace": self._namespace}
                manifest = {"apiVersion": "v1", "kind": _CLAIM.name, "metadata": metadata, "spec": claim.spec}
                new.append((manifest, claim.owned))
        return new

    async def _create(self, manifest: Manifest, owners: list[Manifest]) -> Manifest:
        self._tried.append(manifest)
        annotations = manifest["metadata"].get("annotations", {}) | {ATTEMPT: self._attempt} | trace_annotations()
        metadata = manifest["metadata"] | {"annotations": annotations, "ownerReferences": owners}
        return await _post(self._kube, manifest | {"metadata": metadata}, dry_run=False)


async def check_pods(kube: Client, submission: Submission) -> None:
    """Has Kubernetes validate the pod templates by dry-running a Job, since it does not check a custom resource's."""
    if _kind_of(submission.owner) == Deployment.KIND:
        return
    metadata = {"generateName": "check-", "namespace": submission.owner["metadata"]["namespace"]}
    for pod in submission.pods:
        template = pod.template | {"spec": pod.template["spec"] | {"restartPolicy": "Never"}}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}
        try:
            await _post(kube, job, dry_run=True)
        except ApiError as error:
            if error.status in (400, 422):
                problem = error.message.split(" is invalid: ", 1)[-1].replace("spec.template.spec.", "")
                raise ProblemError(400, f"Kubernetes would refuse its pods: {problem[:1000]}") from None
            if error.status != 403:  # A quota on Jobs says nothing of this workload.
                raise


async def _post(kube: Client, manifest: Manifest, *, dry_run: bool) -> Manifest:
    """A field that an operator's CRD lacks is refused, where by default it would be dropped."""
    kind = _kind_of(manifest)
    path = collection_path(kind, manifest["metadata"]["namespace"])
    query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
    try:
        return decode_answer(await kube.request("POST", path, query, manifest), Manifest)
    except ApiError as error:
        if error.status == 404 and kind in _OPERATORS:
            missing = f"the cluster has no {kind.name} in {kind.api_version}"
            raise ProblemError(400, f"{_OPERATORS[kind]} is not installed: {missing}") from None
        raise


def _kind_of(manifest: Manifest) -> Kind:
    return _KINDS[manifest["apiVersion"], manifest["kind"]]
