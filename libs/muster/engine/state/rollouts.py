"""The gangs of workloads that update by rolling, indexed by revision."""

from muster.proto.gangs import AdmittedGang


class Rollouts:
    """Holds non-preemptible gangs as they were declared, since the cluster keeps a surge gang as preemptible."""

    def __init__(self) -> None:
        self.declared: dict[str, AdmittedGang] = {}
        self.surging: set[str] = set()
        """The ids of the gangs that are marked as surge."""
        self.rolling: set[str] = set()
        """The rollouts that have gangs of several revisions."""
        self.revisions: dict[str, dict[str, set[str]]] = {}
        """Gang ids by rollout and revision."""

    def put(self, admitted: AdmittedGang, *, surge: bool) -> None:
        gang = admitted.gang
        self.remove(gang.id)
        if gang.preemptible or not (gang.revision or surge):
            return
        self.declared[gang.id] = admitted
        if surge:
            self.surging.add(gang.id)
        if gang.revision:
            revisions = self.revisions.setdefault(gang.revision.rollout, {})
            revisions.setdefault(gang.revision.name, set()).add(gang.id)
            if len(revisions) > 1:
                self.rolling.add(gang.revision.rollout)

    def remove(self, gang_id: str) -> None:
        self.surging.discard(gang_id)
        if (admitted := self.declared.pop(gang_id, None)) and (revision := admitted.gang.revision):
            revisions = self.revisions[revision.rollout]
            revisions[revision.name].remove(gang_id)
            if not revisions[revision.name]:
                del revisions[revision.name]
            if len(revisions) < 2:
                self.rolling.discard(revision.rollout)
            if not revisions:
                del self.revisions[revision.rollout]
