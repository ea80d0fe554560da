"""The API's settings. Those for notifications are in `NotifySettings`, which the notifier shares."""

from typing import Annotated

from msgspec import Meta

from muster.infra.runtime import Count, Seconds, Settings
from muster.workloads.specs.context import GIT_IMAGE, S3_IMAGE

DAY_SECONDS = 24 * 3600


class ApiSettings(Settings, frozen=True, kw_only=True):
    database_url: str
    """The URL of PostgreSQL."""
    database_connections: Count = 10
    """The most connections to PostgreSQL that one replica opens."""
    api_port: Annotated[int, Meta(ge=1, le=65535)] = 8000
    """The port on which the API and the console listen."""
    api_url: str = ""
    """The address at which users reach the API. Without it, notifications have no link."""
    trusted_proxies: Annotated[int, Meta(ge=0, le=8)] = 0
    """How many proxies are in front of the API. Only their entries in `X-Forwarded-For` are believed."""
    restrict_scheduling: bool = False
    """Whether pods are kept to the nodes of their role. The chart sets it from `restrictScheduling`."""

    admin_secret: str = ""
    """The secret of `muster-admin`: 32 to 256 random characters. If it is unset, that account is not changed."""
    token_seconds: Count = 3600
    """How long an access token lasts. The sandbox sets it to a day."""
    session_seconds: Count = 30 * DAY_SECONDS
    """How long a local user stays signed in. The default is 30 days."""
    sso_session_seconds: Count = DAY_SECONDS
    """How long a user from single sign-on stays signed in. The default is a day."""
    console_seconds: Count = DAY_SECONDS
    """How long a session in the console lasts. The default is a day."""
    console_link_seconds: Count = 900
    """How long an unused link from `muster console` lasts."""
    sign_in_window_seconds: Seconds = 300
    """The window over which failed sign-ins are counted."""
    sign_in_failures_per_account: Count = 10
    """The most failed sign-ins for one user name in that window."""
    sign_in_failures_per_source: Count = 50
    """The most failed sign-ins from one address in that window."""
    sign_in_failures_audited: Count = 1000
    """The most failed sign-ins that the audit log records in that window."""
    oidc_issuer: str = ""
    """The URL of the single sign-on provider. It must use HTTPS, unless it is on loopback."""
    oidc_client_id: str = ""
    """Muster's client id at the provider."""
    oidc_client_secret: str = ""
    """Muster's client secret at the provider. A public client has none."""
    oidc_scopes: tuple[str, ...] = ("openid", "email", "profile")
    """The scopes to ask the provider for."""
    oidc_username_claim: str = "email"
    """The claim of the ID token that holds the user's name."""
    oidc_groups_claim: str = "groups"
    """The claim of the ID token that holds the user's groups, up to 1,000."""
    oidc_ca_file: str = ""
    """A file of authorities to trust for the provider, in place of the system's."""

    git_image: str = GIT_IMAGE
    """The image that fetches a Git data source."""
    s3_image: str = S3_IMAGE
    """The image that copies an S3 data source."""
    loan_review_seconds: Seconds = 10
    """How often credentials and data volumes are copied into projects whose policies impose them, and removed from
    projects that have left their scope."""

    streams_per_caller: Count = 64
    """How many logs, execs and forwarded connections a caller may have open on one replica. More get a 429."""
    stream_check_seconds: Seconds = 5
    """How often an open stream's access is checked again. A tool's connection may take twice this to end."""
    log_poll_seconds: Seconds = 1
    """How often a log that is being followed looks for a new pod or a restart."""
    tools_port: Annotated[int, Meta(ge=0, le=65535)] = 0
    """The port on which tools are served. 0 picks a free port, which changes when the service restarts."""
    tools_url: Annotated[str, Meta(pattern=r"^(https?://(\*\.)?[a-z0-9.-]+(:[0-9]{1,5})?/?)?$")] = ""
    """Where browsers reach that port, as a wildcard such as `https://*.tools.example.net`. Without a `*`, no tool is
    served. The sandbox sets `http://*.localhost`, which with port 0 gets the port that was picked."""
    tool_requests_per_caller: Count = 256
    """How many requests and WebSockets to tools a caller may have open on one replica. More get a 429."""
    tool_link_seconds: Seconds = 60
    """How long a link to a tool lasts."""

    @property
    def serves_tools(self) -> bool:
        """On one host, a script in any tool could act in all the others."""
        return "*" in self.tools_url
