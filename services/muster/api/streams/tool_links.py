"""The route that gives out one-time links to a workload's tools."""

from muster.api.history.lookup import Workload, workload_in_path
from muster.api.streams.gateway import LINK, ToolGateway
from muster.api.streams.pods import ACCESS
from muster.api.streams.tool_sessions import ToolSession, new_link
from muster.api.streams.tools import how_to_forward, tool_url, tools_of
from muster.api.web import ROUTES, Call, ProblemError
from muster.proto.api.streams import WorkloadUrl, WorkloadUrls


@ROUTES.get("/api/v1/workloads/{workloadId}/urls", ACCESS, on=workload_in_path, audited_as="connect")
async def list_urls(call: Call, target: Workload) -> WorkloadUrls:
    """Get a one-time link to each tool that a workload exposes.

    Where tools have no hosts of their own, the answer is a 409 that gives the `muster port-forward` command.
    """
    api, urls = call.api, []
    project = call.cluster.org_units.project_of_namespace(target.namespace)
    tools = [tool for tool in await tools_of(call.cluster, target) if tool.allows(call.caller)]
    if tools and not api.settings.serves_tools:
        raise ProblemError(409, how_to_forward(target, project.name if project else "", tools))
    for tool in tools:
        url = tool_url(api[ToolGateway].wildcard, target, project.name if project else target.namespace, tool.container)
        tool_session = ToolSession(call.caller.session, target.id, tool.container, url)
        secret, expires_at = await new_link(api.database, tool_session, api.settings.tool_link_seconds)
        urls.append(
            WorkloadUrl(
                name=tool.name or f"port-{tool.container}",
                tool_type=tool.tool_type or "",
                tool_name=tool.tool_name or "",
                container=tool.container,
                url=url,
                link=f"{url}?{LINK}={secret}",
                link_expires_at=expires_at,
            )
        )
    return WorkloadUrls(urls=urls)
