"""Sentences as format version 1 stored them, with another namespace's names in the text."""

import msgspec
import pytest

from muster.pipeline.gangs import annotations_from_state, state_from_annotations
from muster.proto import labels
from muster.proto.gangs import EvictionRecord, GangState
from muster.proto.reasons import Explanation, HeldBack
from muster.proto.visibility import only_own, text_for
from muster.workload_controller.status import pod_groups
from tests.support.reports import gang_report
from tests.support.workloads import pod_group

RECLAIMED = "Reclaimed by red/big.v2: queue red is owed resources that queue q had borrowed"
CONCEALED = "Reclaimed by another project's workload: its queue is owed resources that queue q had borrowed"
SENTENCES = {
    RECLAIMED: CONCEALED,
    "Moved to make room for red/big; another place is held": (
        "Moved to make room for another project's workload; another place is held"
    ),
    "Preempted by red/big, whose priority": "Preempted by another project's workload, whose priority",
    "Yielded to red/big, which had": "Yielded to another project's workload, which had",
    "Nodes that it could use are reserved for red/big. Position 1 in its queue.": (
        "Nodes that it could use are reserved for another project's workload. Position 1 in its queue."
    ),
    "Disruption budget red/a protects it; disruption budget ns/own protects it; disruption budget red/b protects it": (
        "Another project's disruption budget protects it; disruption budget ns/own protects it;"
        " another project's disruption budget protects it"
    ),
    "within the minimum run time of queue red until 9; within the minimum run time of queue q.": (
        "within the minimum run time of another queue until 9; within the minimum run time of queue q."
    ),
    "an eviction loop with red/bi": "an eviction loop with another project's workload",
    "1 by the nomination of pod red/big, 2 by taints": "1 by the nomination of another project's pod, 2 by taints",
    "Its bind was refused (cannot evict pod red/big-0: budget (big) needs 1); the next try is at 9.": (
        "Its bind was refused (another project's pod could not be evicted for it); the next try is at 9."
    ),
    "Its bind was refused (pod red/big-0 is not on node n); the next try is at 9.": (
        "Its bind was refused (another project's pod could not be evicted for it); the next try is at 9."
    ),
}


@pytest.mark.parametrize(("stored", "shown"), SENTENCES.items())
def test_a_stored_sentence_is_whole_only_for_those_who_may_see_its_names(stored, shown):
    assert text_for(only_own("ns", "q"), stored) == shown
    assert text_for(only_own("ns", "q"), shown) == shown
    assert text_for(lambda _party: True, stored) == stored


@pytest.mark.parametrize(
    "text",
    [
        "RuntimeError: rendezvous failed (pod rank/3 timed out)\nTraceback: real cause",
        "cannot evict pod cache/3: it is pinned\nTraceback: real cause",
        "cannot make room for data/train.bin",
        "stuck in a loop with rank/3; ports are reserved for nccl/0",
        "Preempted by spot/reclaim. Yielded to rank/0. Reclaimed by gc/2",
    ],
)
def test_a_programs_own_words_are_left_whole(text):
    assert text_for(only_own("ns"), text) == text


def test_a_sentence_that_was_cut_short_still_loses_the_name():
    assert (
        text_for(only_own("ns"), f"Preempted by red/{'x' * 253}, wh") == "Preempted by another project's workload, wh"
    )


def test_a_stored_explanation_keeps_the_names_that_the_reader_may_see():
    stored = [{"type": "HeldBack", "by": "loop guard", "name": name} for name in ("red/a", "red/b", "ns/own")]
    shown = msgspec.convert({"reasons": stored}, Explanation).redacted(only_own("ns"))
    assert shown.reasons == (HeldBack(by="loop guard", name=""), HeldBack(by="loop guard", name="ns/own"))
    assert str(shown).startswith("Making room would start an eviction loop with another project's workload; ")


@pytest.mark.parametrize("has_gang", [True, False])
def test_a_stored_annotation_is_rewritten_once_and_keeps_the_rest(has_gang):
    marks = GangState(
        started_ms=5, eviction=EvictionRecord(at_ms=1, demand=2, message=RECLAIMED, cause="reclaim", by="red/big")
    )
    group = pod_group("g", annotations=annotations_from_state(marks))
    report = gang_report("g", namespace=group.metadata.namespace, state=marks) if has_gang else None
    patch = pod_groups.state_patch(report, group)
    assert list(patch) == [labels.LAST_EVICTION]
    assert state_from_annotations(patch).eviction == EvictionRecord(
        at_ms=1, demand=2, message=CONCEALED, cause="reclaim"
    )
    group.metadata.annotations |= patch
    assert pod_groups.state_patch(report, group) == {}
