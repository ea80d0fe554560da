"""Who submits a workload to which project, and the checks of what they may use there.

The API creates workloads with its own Kubernetes rights, so only these checks keep a user away from the nodes.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from muster.pipeline.gangs.options import SHIPPED_PRIORITIES
from muster.proto import labels
from muster.proto.api.submission import SubmitRequest
from muster.proto.api.submission_parts import HostPathMount
from muster.proto.resources.assets import CREDENTIAL_SECRET_PREFIX
from muster.proto.resources.projects import Privilege, ProjectSpec
from muster.workloads.specs.fields import refuse_if, required
from muster.workloads.specs.nfs import Export, overlaps_other_namespace

MAX_NAME = 50
"""Leaves room, within a DNS label, for the suffixes of its pods and Services."""
GIT_IMAGE = "docker.io/alpine/git:v2.47.2"
S3_IMAGE = "docker.io/amazon/aws-cli:2.22.35"

_NAME = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")


class NotAllowedError(Exception):
    """The request is well formed, but asks for more than the project may have."""


@dataclass(frozen=True, kw_only=True)
class SubmitContext:
    name: str
    """The workload's name."""
    project: str
    namespace: str
    submitter: str
    project_spec: ProjectSpec = field(default_factory=ProjectSpec)
    labelled_secrets: Collection[str] = ()
    """Those of the request's Secrets that are labelled for the project's use."""
    administrator: bool = False
    pools: Collection[str] = (labels.DEFAULT_POOL,)
    priorities: Mapping[str, int] = field(default_factory=dict)
    """The cluster's PriorityClasses."""
    selectors: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The selector of each Service in the namespace, by name."""
    scheduler: str = labels.SCHEDULER_NAMES[0]
    git_image: str = GIT_IMAGE
    s3_image: str = S3_IMAGE
    asset_copies: Collection[str] | None = None
    """The Secrets and claims that the project may get as copies of assets. None if that is checked elsewhere."""
    host_paths: Collection[HostPathMount] = ()
    """The host paths of the project's data sources that a cluster administrator saved."""
    own_exports: Collection[Export] = ()
    """The NFS exports of its namespace's volumes, and of such data sources."""
    others_exports: Collection[Export] = ()
    """The NFS exports of other namespaces' volumes."""

    def check_nfs(self, wanted: Export, where: str) -> None:
        if not self.administrator and overlaps_other_namespace(wanted, self.own_exports, self.others_exports):
            raise NotAllowedError(
                f"{where}: it could reach a volume of another namespace; "
                "use a data volume, or a data source that a cluster administrator saved"
            )

    def check_asset_copy(self, name: str, where: str) -> str:
        if self.asset_copies is not None and name not in self.asset_copies:
            raise NotAllowedError(f"{where}: project {self.project} has no such credential or data volume")
        return name

    def check_host_path(self, mount: HostPathMount, where: str) -> None:
        def gives(offered: HostPathMount) -> bool:
            writes = mount.read_only is not False or offered.read_only is False
            propagates = mount.mount_propagation in (None, "None", offered.mount_propagation)
            return offered.path == mount.path and writes and propagates

        if not any(map(gives, self.host_paths)):
            self.require("hostPath", where)

    def require(self, privilege: Privilege, where: str) -> None:
        self._check(privilege in self.project_spec.allow, where, privilege, "allow")

    def check_service_account(self, name: str, where: str) -> str:
        self._check(not {name, "*"}.isdisjoint(self.project_spec.service_accounts), where, name, "serviceAccounts")
        return name

    def check_secret(self, name: str | None, where: str) -> str:
        """A Secret that does not exist is refused in the same words as one that does."""
        name, listed = required(name, where), self.project_spec.secrets
        if name.startswith(CREDENTIAL_SECRET_PREFIX):
            return self.check_asset_copy(name, where)
        if self.administrator or not {name, "*"}.isdisjoint(listed or self.labelled_secrets):
            return name
        if listed:
            way_out = "a cluster administrator can add it to the project's spec.secrets"
        else:
            label = f"{labels.LABELLED_FOR}={self.project}"
            way_out = f"use a credential, or ask an administrator to give that Secret the label {label}"
        raise NotAllowedError(f"{where}: project {self.project} may not use a Secret {name[:253]!r}; {way_out}")

    def check_priority_class(self, name: str, where: str) -> str:
        known, highest = {**SHIPPED_PRIORITIES, **self.priorities}, max(SHIPPED_PRIORITIES.values())
        refuse_if(name not in known, where, f"there is no class {name[:63]!r}; use {', '.join(SHIPPED_PRIORITIES)}")
        if name not in SHIPPED_PRIORITIES and known[name] > highest and not self.administrator:
            raise NotAllowedError(f"{where}: only a cluster administrator may use a priority above {highest}")
        return name

    def _check(self, allowed: bool, where: str, what: str, listing: str) -> None:
        if not allowed and not self.administrator:
            raise NotAllowedError(
                f"{where}: project {self.project} does not allow it; "
                f"a cluster administrator can add {what[:63]!r} to the project's spec.{listing}"
            )


UNRESTRICTED = SubmitContext(name="any", project="any", namespace="any", submitter="", administrator=True)
"""For checking that part of a spec is well formed, whoever may submit it later."""


def workload_name(request: SubmitRequest, suffix: str) -> str:
    """`suffix` is random, and used only if the given name is a prefix."""
    name = f"{request.name.removesuffix('-')}-{suffix}" if request.use_given_name_as_prefix else request.name
    refuse_if(
        not _NAME.fullmatch(name), "name", "use lower-case letters, digits and inner hyphens; start with a letter"
    )
    refuse_if(len(name) > MAX_NAME, "name", f"it may have {MAX_NAME - len(name) + len(request.name)} characters")
    return name
