"""Defaults and checks for objects on their way into the cluster. Pure: the webhook and `muster plan` share it.

Objects are manifests, of plain JSON values, so that fields which Muster does not know pass through untouched.
"""

from muster.admitting.context import Context
from muster.admitting.governing.rulebook import Rulebook
from muster.admitting.steps import admit, admit_scaling, apply_policies

__all__ = ["Context", "Rulebook", "admit", "admit_scaling", "apply_policies"]
