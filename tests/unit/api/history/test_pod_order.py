from muster.api.history.lookup import _pod_order
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod


def test_a_leader_comes_before_a_role_that_only_has_such_a_word_in_its_name():
    labels = {role: {"jobset.sigs.k8s.io/replicatedjob-name": role} for role in ("crew", "head-workers", "leader")}
    pods = [Pod(metadata=ObjectMeta(name=role, labels=own)) for role, own in labels.items()]
    assert [pod.metadata.name for pod in sorted(pods, key=_pod_order)] == ["leader", "head-workers", "crew"]
