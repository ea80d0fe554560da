"""The simulation's event loop: it plays the binder, the kubelets and the controllers on a virtual clock.

At each instant: end what is due, submit what has arrived, then carry out the scheduler's plans until it has no more.
A job makes progress only while all its pods are bound. Losing any of them sends it back to its last checkpoint.
"""

import heapq
from collections import Counter
from collections.abc import Callable
from itertools import count

from muster.proto.plans import Bind, Eviction
from muster.tools.simulate.checker import Checker
from muster.tools.simulate.scenario import Scenario
from muster.tools.simulate.trace import Job
from muster.tools.simulate.workloads import Pod, Scheduler, Workload

STALL_MS = 86_400_000
"""After the last submission, a replay gives up if nothing completes for this long plus twice the longest job."""
_NEVER = 2**63


class Replay:
    def __init__(self, scenario: Scenario, scheduler: Scheduler, checker: Checker) -> None:
        self.workloads: list[Workload] = []
        self.evictions: Counter[str] = Counter()
        """Pods, by cause."""
        self.timeline: list[tuple[int, int, int]] = []
        """From each time on: the milli-GPUs on nodes, and those that pending pods ask for."""
        self._scenario, self._model, self._scheduler, self._checker = scenario, scenario.model, scheduler, checker
        self._pods: dict[str, Pod] = {}
        self._due: list[tuple[int, int, Pod | Workload]] = []
        self._serial = count()
        self._now_ms = self._allocated_milli = self._pending_milli = self._completed = 0

    def run(self, on_completion: Callable[[], None] = lambda: None) -> None:
        jobs = self._scenario.jobs
        timeout_ms = STALL_MS + 2 * max((job.duration_ms for job in jobs), default=0)
        arrivals, wake_ms, advanced_ms = jobs[::-1], _NEVER, 0
        while self._completed < len(jobs):
            next_ms = min(self._next_due_ms(), arrivals[-1].submitted_ms if arrivals else _NEVER, wake_ms)
            if not arrivals and next_ms > advanced_ms + timeout_ms:
                break
            self._now_ms = next_ms
            while self._next_due_ms() == self._now_ms:
                subject = heapq.heappop(self._due)[2]
                if isinstance(subject, Pod):
                    self._replace(subject)
                else:
                    self._complete(subject)
                    on_completion()
                    advanced_ms = next_ms
            while arrivals and arrivals[-1].submitted_ms == self._now_ms:
                self._submit(arrivals.pop())
                advanced_ms = next_ms
            wake_ms = self._settle()
            self.timeline.append((self._now_ms, self._allocated_milli, self._pending_milli))
        self._checker.close(self._now_ms)

    def _next_due_ms(self) -> int:
        """Drops the completions that an eviction has called off."""
        while self._due:
            at_ms, _, subject = self._due[0]
            if isinstance(subject, Pod) or at_ms == _end_ms(subject):
                return at_ms
            heapq.heappop(self._due)
        return _NEVER

    def _settle(self) -> int:
        while True:
            plans, wake_ms = self._scheduler.decide(self._now_ms)
            if not (actions := self._checker.check(plans, self._now_ms)):
                self._checker.settled(self._now_ms)
                return _NEVER if wake_ms is None else max(wake_ms, self._now_ms + 1)
            for action in actions:
                pod = self._pods[action.pod.uid]
                if isinstance(action, Bind):
                    self._bind(pod, action)
                else:
                    self._evict(pod, action)
                self._scheduler.update(pod, self._now_ms)

    def _submit(self, job: Job) -> None:
        workload = Workload(f"job-{len(self.workloads):08}", job)
        self.workloads.append(workload)
        sizes = self._scenario.pods(job)
        self._checker.submitted(workload.id, job, len(sizes))
        workload.pods = [self._create(workload, index, milli) for index, milli in enumerate(sizes)]
        workload.unbound = len(sizes)
        self._scheduler.put(workload, workload.pods, self._now_ms)

    def _bind(self, pod: Pod, bind: Bind) -> None:
        workload = pod.workload
        pod.node, pod.devices = bind.node, bind.devices
        self._allocated_milli += pod.gpu_milli
        self._pending_milli -= pod.gpu_milli
        workload.unbound -= 1
        if not workload.unbound:
            workload.running_since_ms = self._now_ms
            heapq.heappush(self._due, (_end_ms(workload), next(self._serial), workload))

    def _evict(self, pod: Pod, eviction: Eviction) -> None:
        workload, checkpoint_ms = pod.workload, self._model.checkpoint_ms
        pod.leaving = True
        workload.unbound += 1
        self.evictions[eviction.cause] += 1
        heapq.heappush(self._due, (self._now_ms + self._model.grace_ms, next(self._serial), pod))
        if workload.running_since_ms is not None:
            ran_ms = self._stop(workload)
            workload.saved_ms += ran_ms - ran_ms % checkpoint_ms if checkpoint_ms else 0
            workload.interruptions += 1

    def _replace(self, pod: Pod) -> None:
        self._remove(pod)
        replacement = pod.workload.pods[pod.index] = self._create(pod.workload, pod.index, pod.gpu_milli)
        self._scheduler.put(pod.workload, [replacement], self._now_ms)

    def _complete(self, workload: Workload) -> None:
        self._stop(workload)
        workload.finished_ms = self._now_ms
        self._completed += 1
        while workload.pods:
            self._remove(workload.pods.pop())
        self._scheduler.finish(workload)
        self._checker.completed(workload.id)

    def _stop(self, workload: Workload) -> int:
        assert workload.running_since_ms is not None
        ran_ms, workload.running_since_ms = self._now_ms - workload.running_since_ms, None
        workload.ran_ms += ran_ms
        return ran_ms

    def _create(self, workload: Workload, index: int, gpu_milli: int) -> Pod:
        pod = Pod(f"{workload.id}-{index}-{next(self._serial)}", workload, index, gpu_milli)
        self._pods[pod.uid] = pod
        self._pending_milli += gpu_milli
        self._checker.created(pod.uid, workload.id, gpu_milli)
        return pod

    def _remove(self, pod: Pod) -> None:
        del self._pods[pod.uid]
        self._allocated_milli -= pod.gpu_milli
        self._checker.gone(pod.uid)
        self._scheduler.remove(pod, self._now_ms)


def _end_ms(workload: Workload) -> int:
    if workload.running_since_ms is None:
        return _NEVER
    return workload.running_since_ms + workload.job.duration_ms - workload.saved_ms
