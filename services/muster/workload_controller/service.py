"""Starts the controllers, and passes them the watch of pods and the scheduler's gang reports."""

from muster.infra.runtime import Runtime, Service
from muster.proto.reports import GangReport
from muster.proto.resources import PodGroup
from muster.proto.subjects import GANG_REPORTS
from muster.workload_controller.events.publisher import EventPublisher
from muster.workload_controller.projects.controller import ProjectController
from muster.workload_controller.resource_quotas.controller import QuotaController
from muster.workload_controller.runai_jobs.controller import JobController
from muster.workload_controller.settings import ControllerSettings
from muster.workload_controller.slim_pod import PodWithExits, SlimPod
from muster.workload_controller.status.pod_conditions import PodConditions
from muster.workload_controller.status.pod_groups import PodGroups
from muster.workload_controller.status.writer import Writer
from muster.workload_controller.workloads.controller import WorkloadController

ENDED_PODS = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"


async def run(runtime: Runtime, settings: ControllerSettings) -> None:
    # These two controllers start by themselves. That of RunaiJobs comes first, since it must not wait for the bus.
    JobController(runtime, settings)
    publisher = await EventPublisher.start(runtime)
    ProjectController(runtime, settings, publisher)
    writer = Writer(runtime.kube, settings)
    conditions, pod_groups = PodConditions(writer), PodGroups(writer)
    workloads = WorkloadController(runtime, settings, writer, publisher)
    reports: dict[str, GangReport] = {}
    quotas = QuotaController(runtime, workloads.index, lambda gang_id: put_report(gang_id, reports.get(gang_id)))

    def put_report(gang_id: str, report: GangReport | None = None) -> None:
        before = reports.pop(gang_id, None)
        if report:
            report = reports[gang_id] = quotas.explained(report)
        for part in (conditions, pod_groups, workloads.index):
            part.change_report(before, report)

    def put_pod(pod: SlimPod) -> None:
        if pod.spec.scheduler_name in settings.scheduler_names:
            conditions.put(pod)
            workloads.index.put_pod(pod)

    def delete_pod(_key: str, uid: str) -> None:
        conditions.delete(uid)
        workloads.index.delete_pod(uid)

    runtime.watch(SlimPod, put_pod, delete_pod)
    runtime.watch(PodWithExits, workloads.index.put_exit, workloads.index.delete_exit, fields=ENDED_PODS)
    runtime.watch(PodGroup, pod_groups.put, pod_groups.delete)
    runtime.read(GANG_REPORTS, put_report, put_report)
    await runtime.synced()
    runtime.spawn(workloads.run())
    quotas.start()
    await writer.run()


SERVICE = Service(name="workload-controller", settings=ControllerSettings, run=run, elected=True)
