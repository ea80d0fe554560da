"""Applies one effective policy to one pod template: adds its defaults and imposed assets, and checks its rules."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from muster.pipeline.gangs.adapter import UNBOUNDED
from muster.proto.manifests import Manifest, ManifestMap, get, nested
from muster.proto.units import InvalidFieldError, quantity_at
from muster.workloads import assets, policies
from muster.workloads.admission.policy_checks import from_template, to_template
from muster.workloads.admission.policy_checks.from_template import container_spec, pod_spec
from muster.workloads.admission.policy_checks.role_templates import RoleTemplate
from muster.workloads.admission.policy_checks.volumes import STORAGE, storage_fetched_by
from muster.workloads.admission.policy_set import PolicySet, PolicyTarget
from muster.workloads.policies.fields import Role
from muster.workloads.policies.precedence import check_imposed
from muster.workloads.specs import SubmitContext
from muster.workloads.specs.process import split_words

_KUBERNETES_DEFAULTS = {"terminationGracePeriodSeconds": 30, "backoffLimit": 6, "autoscaling.maxReplicas": UNBOUNDED}
_SECURE_DEFAULTS = {"allowPrivilegeEscalation": False, "seccompProfileType": "RuntimeDefault"}
"""The API's defaults, which rules assume for an unset field. Kubernetes' differ, so these are written out."""


@dataclass
class TemplateCheck:
    policy_set: PolicySet
    target: PolicyTarget
    submit_context: SubmitContext
    pod: RoleTemplate
    fields: frozenset[str]
    """The fields to check."""
    defaulted: bool
    """Whether Kubernetes has just filled in its own defaults, which then look like the user's choice."""

    def run(self) -> None:
        """Checks the first container with the pod's fields, and each other one alone and without a default command."""
        main, *others = self.pod.template.containers
        injected = self._check_container(main, pod_spec(self.pod), self.fields)
        for container in others:
            flat = container_spec(self.pod, container)
            if flat not in injected:
                unset = from_template.PROCESS_FIELDS - flat.keys()
                self._check_container(container, flat, (self.fields & from_template.CONTAINER_FIELDS) - unset)

    def run_for_container(self, container: ManifestMap, fields: frozenset[str]) -> None:
        """Checks a container that is added to a running pod."""
        replace(self, fields=fields)._check_container(container, container_spec(self.pod, container), fields)

    @property
    def role(self) -> Role:
        return "master" if self.pod.is_master and self.target.workload_type == "distributed" else "worker"

    @cached_property
    def _defaults(self) -> Manifest:
        return self._apply({}, self.fields, rules=False)

    def _check_container(self, container: ManifestMap, seen: Manifest, fields: frozenset[str]) -> list[Manifest]:
        """Returns the specs of the init containers that only fetch storage, which need no check of their own."""
        flat = {field: value for field, value in seen.items() if field in fields}
        self._drop_kubernetes_defaults(flat, container)
        injected: list[Manifest] = []
        missing = [made for made in self._imposed(fields) if not self._remove_if_present(made, flat, injected)]
        had = [
            item
            for item in _items(self._defaults, fields)
            if self._remove_if_present(self._render_item(*item), flat, injected)
        ]
        if fields.issuperset(STORAGE):
            self._recognise_init_containers(flat, injected)
        try:
            final = self._apply(flat, fields)
        except InvalidFieldError as error:
            place = container.path.removesuffix(".containers[0]")
            is_obvious = place in ("spec", "spec.template.spec")
            raise InvalidFieldError(str(error) if is_obvious else f"{error} (in {place})") from None
        added = {field: value for field, value in final.items() if field not in (*flat, *from_template.LISTS)}
        to_template.write(added, flat, self.pod, container, self.submit_context)
        known = {_key(*item) for item in (*had, *_items(flat, fields))}
        missing += [self._render_item(*item) for item in _items(final, fields) if _key(*item) not in known]
        for made in missing:
            to_template.add_list_items(made, self.pod, container)
        return injected

    def _apply(self, flat: Manifest, fields: frozenset[str], *, rules: bool = True) -> Manifest:
        effective = self.policy_set.for_fields(self.target, fields, rules=rules)
        spec = policies.apply(effective, nested(flat), role=self.role)
        for name, value in _SECURE_DEFAULTS.items():
            if ("security", name) in effective.of(self.role).rules and not get(spec, "security.privileged"):
                spec.setdefault("security", {}).setdefault(name, value)
        return {field: value for field in sorted(fields) if (value := get(spec, field)) is not None}

    def _drop_kubernetes_defaults(self, flat: Manifest, container: ManifestMap) -> None:
        """Drops values that Kubernetes filled in, and rewrites a value equal to a default in the policy's spelling."""
        if self.defaulted:
            name = container.text("image").rpartition("/")[2]
            is_latest = name.partition("@")[0].endswith(":latest") or ":" not in name
            filled_in = _KUBERNETES_DEFAULTS | {"imagePullPolicy": "Always" if is_latest else "IfNotPresent"}
            for field, value in filled_in.items():
                if field in self._defaults and flat.get(field) == value:
                    del flat[field]
        for field in {"command", "args"} & flat.keys() & self._defaults.keys():
            if split_words(self._defaults[field], field, self.submit_context) == container.data[field]:
                flat[field] = self._defaults[field]
        for field in {"compute.gpuMemoryRequest", "compute.gpuMemoryLimit"} & flat.keys() & self._defaults.keys():
            if flat[field] == f"{math.ceil(quantity_at(self._defaults[field], field) / 2**20)}Mi":
                flat[field] = self._defaults[field]

    def _imposed(self, fields: frozenset[str]) -> list[RoleTemplate]:
        if fields.isdisjoint(STORAGE):
            return []
        made, merged = [], self.policy_set.effective(self.target).of(self.role)
        for name, scope in merged.imposed.items():
            if not (asset := self.policy_set.assets.get(name)):
                raise InvalidFieldError(f"a policy imposes asset {name}, which does not exist; tell an administrator")
            check_imposed(merged, asset, scope)
            spec = assets.with_asset({}, asset)
            made += [self._render_item(field, item) for field in STORAGE for item in get(spec, field) or ()]
        return made

    def _recognise_init_containers(self, flat: Manifest, injected: list[Manifest]) -> None:
        """Treats init containers and a volume that are exactly what the API makes as one Git or S3 storage item."""
        for container in self.pod.template.spec.list_of_maps("initContainers"):
            if not (found := storage_fetched_by(container, self.pod.template)):
                continue
            field, item = found
            with suppress(InvalidFieldError):
                if self._remove_if_present(self._render_item(field, item), flat, injected):
                    flat[field] = [*flat.get(field, ()), item]

    def _render_item(self, field: str, item: Manifest) -> RoleTemplate:
        """A pod with just this list item. Its init containers run as the user who will read the files."""
        user = self._defaults | container_spec(self.pod, self.pod.template.containers[0]) if field in STORAGE else {}
        runs_as = {key: value for key, value in user.items() if key.startswith("security.runAs")}
        return to_template.render({field: [item], **runs_as}, self.submit_context)

    def _remove_if_present(self, made: RoleTemplate, flat: Manifest, injected: list[Manifest]) -> bool:
        """If the pod already has what the policy would add, drops that from `flat`, since it is not the user's."""
        matches = [
            (field, next((each for each in flat.get(field, ()) if _is_same(field, each, item)), None))
            for field, item in _items(pod_spec(made), self.fields)
        ]
        init_containers = [_ignoring_pull_policy(container_spec(made, each)) for each in made.template.containers[1:]]
        others = [container_spec(self.pod, each) for each in self.pod.template.containers[1:] if init_containers]
        if not matches or any(match is None for _, match in matches):
            return False
        if any(each not in map(_ignoring_pull_policy, others) for each in init_containers):
            return False
        injected += [each for each in others if _ignoring_pull_policy(each) in init_containers]
        for field, match in matches:
            flat[field] = [each for each in flat[field] if each is not match]
        return True


def _items(flat: Manifest, fields: frozenset[str]) -> list[tuple[str, Manifest]]:
    return [(field, item) for field in from_template.LISTS if field in fields for item in flat.get(field, ())]


def _key(field: str, item: Manifest) -> tuple[str, Any]:
    return field, from_template.item_key(item) or str(item)


def _is_same(field: str, one: Manifest, other: Manifest) -> bool:
    """Ignores the names of tolerations, which have none in a manifest, and of volumes, which are arbitrary."""
    nameless = {"name": ""} if field in (*STORAGE, "tolerations") else {}
    return one | nameless == other | nameless


def _ignoring_pull_policy(flat: Manifest) -> Manifest:
    return flat | {"imagePullPolicy": None}
