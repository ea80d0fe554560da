"""Pods and their owners, turned into gangs. Pure: the pod-grouper, `muster plan` and `muster why` share it."""

from muster.grouping.grouper import Grouped, Grouper, JobRef
from muster.grouping.jobs import expand
from muster.grouping.marks import MARK_ANNOTATIONS, annotations_from_marks, marks_from_annotations

__all__ = [
    "MARK_ANNOTATIONS",
    "Grouped",
    "Grouper",
    "JobRef",
    "annotations_from_marks",
    "expand",
    "marks_from_annotations",
]
