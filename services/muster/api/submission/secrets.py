"""Finds out which Secrets are marked for a project's use, without the right to read any.

The API asks Kubernetes for a dry run of deleting the Secret. The chart's policy `muster-api-storage` always refuses
that, and words its refusal differently if the Secret has the mark. Any other answer counts as no mark.
"""

import re
from dataclasses import replace
from typing import Any

from muster.api.assets.secrets import SECRET
from muster.kube import ApiError, Client
from muster.submitting import Terms
from muster.submitting.secrets import secrets_named

MARKED = "this Secret is marked for its project's workloads"
_NAME = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")


async def with_marked_secrets(kube: Client, terms: Terms, request: dict[str, Any]) -> Terms:
    """Raises `NotAllowedError` at the first Secret that the request may not have."""
    marked: set[str] = set()
    terms = replace(terms, marked_secrets=marked)
    for name, where in secrets_named(request).items():
        if not (terms.administrator or terms.project_spec.secrets) and await _is_marked(kube, terms.namespace, name):
            marked.add(name)
        terms.secret(name, where)
    return terms


async def _is_marked(kube: Client, namespace: str, name: str) -> bool:
    if not _NAME.fullmatch(name):
        return False
    try:
        await kube.delete(SECRET, f"{namespace}/{name}", dry_run=True)
    except ApiError as error:
        if error.transient:
            raise
        return error.status == 403 and error.message.endswith(MARKED)
    return False
