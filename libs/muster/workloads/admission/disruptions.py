"""Keeps a preemption from using up a Job's retries, since Kubernetes counts an evicted pod as a failure.

A Job that allows no retry is left alone unless it opts in. Whoever made it, such as Metaflow, answers a failure with a
new Job, so a replacement pod would run the same work a second time.
"""

from muster.pipeline.gangs.options import yes_or_no
from muster.proto.labels import RETRY_PREEMPTED
from muster.proto.manifests import Manifest, ManifestMap
from muster.proto.units import errors_at

_POLICY = "podFailurePolicy"


def ignore_disruptions(workload: ManifestMap, stored: ManifestMap | None, path: str, warnings: list[str]) -> None:
    """Adds a `podFailurePolicy`. It is immutable except in a CronJob, so other updates only keep a stored one."""
    earlier = {job.path: job for job in stored.find(path)} if stored else {}
    mutable = workload.text("kind") == "CronJob"
    for job in workload.find(path):
        spec, before, wanted = job["spec"], earlier.get(job.path), _wants_policy(workload, job)
        had = before is not None and before["spec"].data.get(_POLICY) == _policy()
        if spec.data.get(_POLICY) not in (None, _policy()):
            continue
        if spec["template"]["spec"].text("restartPolicy") != "Never":
            if had:
                spec.data.pop(_POLICY, None)
        elif wanted if mutable or not stored else had:
            spec.set(_POLICY, _policy())
            if "podReplacementPolicy" in spec.data:  # Its default is set by now, and does not go with a policy.
                spec.set("podReplacementPolicy", "Failed")
        elif had and stored and before and _wants_policy(stored, before) and spec.data.pop(_POLICY, None):
            warnings.append(f"{spec.at(_POLICY)} is removed, since the Job now allows no retry; see {RETRY_PREEMPTED}")


def _wants_policy(workload: ManifestMap, job: ManifestMap) -> bool:
    spec = job["spec"]
    for holder in (workload, job, spec["template"]):
        annotations = holder["metadata"]["annotations"]
        with errors_at(f"{holder['metadata'].path}: annotation {RETRY_PREEMPTED}"):
            if yes_or_no(annotations.text(RETRY_PREEMPTED) or "false"):
                return True
    return 0 not in (spec.data.get("backoffLimit"), spec.data.get("backoffLimitPerIndex"))


def _policy() -> Manifest:
    return {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]}
