"""`ProblemError`, an HTTP error for the caller, and the mapping of other exceptions to it."""

from collections.abc import Mapping

import structlog
from aiohttp import web

from muster.api.cluster.org_units import NotFoundError
from muster.infra.database import StoreError
from muster.infra.kube import ApiError
from muster.infra.notifications import EncryptionKeyError
from muster.proto.units import InvalidFieldError
from muster.workloads.specs import NotAllowedError

MAX_MESSAGE = 4096

log = structlog.get_logger()


class ProblemError(Exception):
    """The message names the field or object, and the way out."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.message, self.headers = status, message, dict(headers or {})


def problem_of(error: Exception) -> ProblemError | None:
    """The response for an expected exception. None means a bug in Muster."""
    match error:
        case ProblemError():
            return error
        case InvalidFieldError():
            return ProblemError(400, str(error))
        case NotAllowedError():
            return ProblemError(403, str(error))
        case NotFoundError():
            return ProblemError(404, str(error))
        case EncryptionKeyError():
            return ProblemError(409, str(error))
        case StoreError():
            return ProblemError(503, str(error), {"Retry-After": "2"})
        case web.HTTPException():
            allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
            return ProblemError(error.status, error.reason, allowed)
        case ApiError(status=400 | 403 | 404 | 409 | 413 | 422):
            said = error.message[:MAX_MESSAGE]  # It lists every invalid item, of which there may be thousands.
            return ProblemError(400 if error.status == 422 else error.status, f"Kubernetes says: {said}")
        case ApiError():
            return ProblemError(503, f"cannot use Kubernetes: {error.message}", {"Retry-After": "2"})
    return None


def problem_or_500(error: Exception, request: web.BaseRequest) -> ProblemError:
    """Logs an unexpected exception, whose details the caller is not told."""
    if problem := problem_of(error):
        return problem
    log.error("cannot answer a request", method=request.method, path=request.path, exc_info=error)
    return ProblemError(500, "Muster failed; the api service's log says why")
