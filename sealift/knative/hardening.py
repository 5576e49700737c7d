"""Defaults that let Knative start under Pod Security `restricted`, and let its nodes be drained.

A lock of sealift 0.1.0 gets none of them until it is written again, so that its plan does not change.
"""

from sealift.config.contents import Knative
from sealift.core.fields import merge_mappings
from sealift.core.versions import parse_version
from sealift.kubernetes.objects import KubernetesObject
from sealift.lockfile.model import Lock, LockStep

OPERATOR_VALUE_KEYS = frozendict({"knative-operator": "knative_operator", "operator-webhook": "operator_webhook"})

_BUDGETS_FIELD = "podDisruptionBudgets"
_BUDGET_NAMES = {"serving": ("activator-pdb", "webhook-pdb"), "eventing": ("eventing-webhook",)}
_KOURIER_BUDGET_NAME = "3scale-kourier-gateway-pdb"
# Upstream sets `minAvailable: 80%`, which allows no eviction below five replicas. Kubernetes rounds both up.
_BUDGET_LIMIT = frozendict(maxUnavailable="20%")
# The CRDs of an older operator may have no `maxUnavailable` and no `namespace`.
_MIN_OPERATOR_VERSION = (1, 18)
_LEGACY_BUDGET_LIMIT = frozendict(minAvailable=0)


def add_seccomp_profiles(values: KubernetesObject, knative: Knative, lock: Lock) -> KubernetesObject:
    """Return the operator's Helm `values` with a seccomp profile for both pods, unless the contents override it."""
    if lock.discovery is None:
        return values
    pod_values = {"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}}
    defaults = {"knative_operator": dict.fromkeys(OPERATOR_VALUE_KEYS.values(), pod_values)}
    # `values` no longer has the nulls with which the contents remove a default.
    return merge_mappings(defaults, knative.operator.values, values)


def add_disruption_budgets(spec: KubernetesObject, step: LockStep, knative: Knative, lock: Lock) -> KubernetesObject:
    """Return the `spec` of the component `step` with an override for each budget that the contents do not name.

    `podDisruptionBudgets: null` in the contents keeps upstream's budgets.
    """
    component = knative.serving if step == "serving" else knative.eventing
    assert component
    if lock.discovery is None or component.spec.get(_BUDGETS_FIELD, []) is None:
        return spec
    budget_names = list(_BUDGET_NAMES[step])
    if step == "serving" and lock.request.ingress == "kourier":
        budget_names.append(_KOURIER_BUDGET_NAME)
    user_budgets = spec.get(_BUDGETS_FIELD, [])
    user_names = {budget.get("name") for budget in user_budgets}
    limit = _LEGACY_BUDGET_LIMIT if _has_legacy_operator(lock) else _BUDGET_LIMIT
    budgets = [{"name": name, **limit} for name in budget_names if name not in user_names]
    return spec | {_BUDGETS_FIELD: [*budgets, *user_budgets]}


def preserve_namespace_labels(spec: KubernetesObject, step: LockStep, lock: Lock) -> KubernetesObject:
    """Return the `spec` of the component `step` with a namespace label, if Eventing has the Redis source.

    That source's manifest has a Namespace without labels. The operator's three-way merge of it deletes every label of
    the live namespace, including its Pod Security level. With one label, the merge deletes only the operator's own.
    """
    if (
        lock.discovery is None
        or _has_legacy_operator(lock)
        or step != "eventing"
        or "redis" not in lock.request.sources
    ):
        return spec
    return merge_mappings({"namespace": {"labels": {"app.kubernetes.io/name": "knative-eventing"}}}, spec)


def _has_legacy_operator(lock: Lock) -> bool:
    return parse_version(lock.request.operator or "") < _MIN_OPERATOR_VERSION
