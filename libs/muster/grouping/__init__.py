"""Pods and their owners, turned into gangs. Pure: the pod-grouper, `muster plan` and `muster why` share it."""

from muster.grouping.grouper import Awaited, Grouped, Grouper
from muster.grouping.marks import MARK_ANNOTATIONS, annotations_from_marks, marks_from_annotations

__all__ = [
    "MARK_ANNOTATIONS",
    "Awaited",
    "Grouped",
    "Grouper",
    "annotations_from_marks",
    "marks_from_annotations",
]
