"""The validation rules that go beyond a manifest's schema. docs/workloads.md has a row for the ID of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sealift.kubernetes.kinds import (
    CONFIG_MAP,
    KNATIVE_CONFIGURATION,
    KNATIVE_SERVICE,
    RUNTIME_COMPONENT,
    RUNTIME_OPERATION,
    SERVING_GROUP,
    GroupKind,
)
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation
from sealift.workloads.rules import (
    built_in_kinds,
    common,
    custom_resources,
    knative,
    metadata,
    runtime_component,
    serving,
)
from sealift.workloads.rules.context import RuleContext


@dataclass(frozen=True)
class Rule:
    """A documented `id`, and the function that checks a manifest of any shape. A rule can report several codes."""

    id: str
    check: Callable[[KubernetesObject, RuleContext], Iterator[Violation]]


def _skip_for_legacy_lock(rule: Rule) -> Rule:
    """Return `rule`, disabled under a lock from 0.1.0, which installed manifests with fields that the server drops."""

    def check(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
        if not context.environment.has_legacy_lock:
            yield from rule.check(manifest, context)

    return Rule(rule.id, check)


_WATCHED_NAMESPACE_RULE = Rule("unwatched-namespace", runtime_component.check_watched_namespace)
_ROUTING_RULE = Rule("invalid-traffic", serving.check_routing)
_TEMPLATE_RULES = (
    Rule("knative-service-limits", knative.check_knative_service),
    Rule("revision-template", serving.check_revision_template),
)

COMMON_RULES = (
    Rule("invalid-metadata", metadata.check_metadata),
    Rule("invalid-values", common.check_built_in_values),
    _skip_for_legacy_lock(Rule("built-in-schema", built_in_kinds.check_built_in_schema)),
    _skip_for_legacy_lock(Rule("workload-crd", custom_resources.check_against_workload_crd)),
    Rule("size-limits", built_in_kinds.check_size_limits),
    Rule("secret-references", common.check_secret_references),
    Rule("gpu-without-limit", common.check_extended_resources),
    Rule("knative-disabled", knative.check_knative_enabled),
    Rule("feature-disabled", knative.check_pod_template_features),
)

RULES_BY_KIND: dict[GroupKind, tuple[Rule, ...]] = {
    RUNTIME_COMPONENT: (
        _WATCHED_NAMESPACE_RULE,
        Rule("legacy-api-version", runtime_component.check_api_version),
        Rule("managed-tls", runtime_component.check_managed_tls),
        Rule("dropped-in-knative-mode", runtime_component.check_knative_mode_fields),
        Rule("knative-mode-limits", runtime_component.check_knative_mode_limits),
        Rule("knative-mode-values", serving.check_component_service),
        Rule("service-account-conflict", runtime_component.check_service_account),
        Rule("pull-secret-list", runtime_component.check_pull_secret_count),
        Rule("child-name-conflict", runtime_component.check_child_names),
        Rule("storage-size", runtime_component.check_storage_size),
        Rule("autoscaling-bounds", runtime_component.check_autoscaling),
        Rule("invalid-enum-value", runtime_component.check_enum_values),
        Rule("ingress-fields", runtime_component.check_ingress_fields),
        Rule("part-of-label", runtime_component.check_part_of_label),
        Rule("container-named-app", runtime_component.check_container_names),
        Rule("application-labels", runtime_component.check_application_labels),
    ),
    RUNTIME_OPERATION: (_WATCHED_NAMESPACE_RULE, Rule("operation-target", runtime_component.check_operation_target)),
    KNATIVE_SERVICE: (*_TEMPLATE_RULES, _ROUTING_RULE),
    KNATIVE_CONFIGURATION: _TEMPLATE_RULES,
    (SERVING_GROUP, "Route"): (_ROUTING_RULE,),
    (SERVING_GROUP, "DomainMapping"): (Rule("domain-mapping", serving.check_domain_mapping),),
    ("serving.kserve.io", "InferenceService"): (Rule("inference-service", serving.check_inference_service),),
    CONFIG_MAP: (Rule("config-map-keys", built_in_kinds.check_config_map_keys),),
}


def get_rules(group_kind: GroupKind) -> tuple[Rule, ...]:
    """Return the rules for manifests of `group_kind`, in the order in which they report."""
    return (*COMMON_RULES, *RULES_BY_KIND.get(group_kind, ()))
