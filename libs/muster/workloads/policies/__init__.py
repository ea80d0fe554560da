"""Workload policies: one evaluator for the API and for admission. Nothing here does I/O.

`documents` parses a policy against the `fields` of a spec, and `precedence` merges the policies of a project's scopes.
`evaluation` gives a spec its defaults and checks it by the `rules`. `validation` checks a policy itself.
"""

from muster.workloads.policies.evaluation import apply, apply_to_distributed
from muster.workloads.policies.precedence import EffectivePolicy, effective_policy
from muster.workloads.policies.rules import PolicyError
from muster.workloads.policies.validation import validate

__all__ = ["EffectivePolicy", "PolicyError", "apply", "apply_to_distributed", "effective_policy", "validate"]
