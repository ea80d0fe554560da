"""Jobs count an evicted pod as a failure, so without a rule against that, one preemption can fail them."""

from muster.admitting.fields import Manifest, Section

JOB_SPECS = {
    ("batch", "Job"): "spec",
    ("batch", "CronJob"): "spec.jobTemplate.spec",
    ("jobset.x-k8s.io", "JobSet"): "spec.replicatedJobs.*.template.spec",
}
_POLICY = "podFailurePolicy"


def ignore_disruptions(workload: Section, before: Section | None, path: str) -> None:
    """A Job's policy cannot change, so an update gets one only where the stored object has it."""
    had = {job.path for job in before.find(path) if job.data.get(_POLICY) == _policy()} if before else set()
    for job in workload.find(path):
        if job["template"]["spec"].text("restartPolicy") != "Never":
            if job.path in had and job.data.get(_POLICY) == _policy():
                del job.data[_POLICY]
        elif (job.path in had or not before) and job.data.get(_POLICY) in (None, _policy()):
            job.set(_POLICY, _policy())
            if "podReplacementPolicy" in job.data:  # Its default is set by now, and does not go with a policy.
                job.set("podReplacementPolicy", "Failed")


def _policy() -> Manifest:
    return {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]}
