"""From a request in Run:ai's words to Kubernetes manifests. Pure: `Terms` holds all that it knows of the cluster.

Whatever a spec leaves out gets its default here and no earlier, so that policies can be applied first. Each function
raises `InvalidFieldError` or `NotAllowedError`, with the name of the field.
"""

from muster.submitting.compute import with_whole_devices
from muster.submitting.distributed import distributed
from muster.submitting.inference import SPEC, inference, updated
from muster.submitting.jobs import training, workspace
from muster.submitting.submission import Submission
from muster.submitting.terms import NotAllowedError, Terms, name_of

__all__ = [
    "SPEC",
    "NotAllowedError",
    "Submission",
    "Terms",
    "distributed",
    "inference",
    "name_of",
    "training",
    "updated",
    "with_whole_devices",
    "workspace",
]
