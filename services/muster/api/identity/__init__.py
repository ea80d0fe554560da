"""Users, applications, tokens, roles, access rules and the audit log."""

from muster.api.web import Api, Call, Caller, ProblemError, Route

ROUTES: list[Route] = []


async def start(api: Api) -> None:
    pass


async def authenticate(call: Call) -> Caller:
    raise ProblemError(401, "sign in first")
