"""Rules for the kinds of Knative Serving and Eventing."""

from collections.abc import Iterator

from sealift.core.fields import FieldPath, get_field, get_mapping, select_fields
from sealift.kubernetes.kinds import SERVING_GROUP, get_group_kind, is_eventing_group
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation
from sealift.workloads.rules.context import RuleContext
from sealift.workloads.rules.feature_flags import check_feature_flags

_POD_SPEC_PATH = ("spec", "template", "spec")


def check_knative_enabled(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a kind of Serving or Eventing if the contents install Knative without that component."""
    environment = context.environment
    if environment.contents.knative is None:  # The cluster may have its own installation.
        return
    group, _ = get_group_kind(manifest)
    if group == SERVING_GROUP and environment.features is None:
        hint = "Enable `knative.serving` in contents.yaml."
        yield Violation(("apiVersion",), "Knative Serving is disabled", hint, "serving-disabled")
    if is_eventing_group(group) and not environment.has_eventing:
        hint = "Add `eventing: true` under `knative` in contents.yaml, and run `sealift lock`."
        yield Violation(("apiVersion",), "Knative Eventing is not installed", hint, "eventing-disabled")


def check_pod_template_features(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a field in the pod template of a Serving kind whose feature flag is not enabled."""
    group, _ = get_group_kind(manifest)
    features = context.environment.features
    if group != SERVING_GROUP or features is None:
        return
    for violation in check_feature_flags(get_mapping(manifest, *_POD_SPEC_PATH), features):
        yield violation.with_prefix(*_POD_SPEC_PATH)


def check_knative_service(service: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject what the CRD of a Knative Service or Configuration accepts, but Serving's webhook does not."""
    for key in list_autoscaling_annotations(service):
        message = f"Serving rejects the annotation {key} on the Service itself"
        hint = "Move it to `spec.template.metadata.annotations`."
        yield Violation(("metadata", "annotations", key), message, hint, "misplaced-autoscaling-annotation")
    containers_path = (*_POD_SPEC_PATH, "containers")
    if not get_field(service, *containers_path):
        yield Violation(containers_path, "required field is missing", "Add the field.", "missing-field")
    for path, name in select_fields(service, "spec.template.spec.containers.*.ports.*.name"):
        yield from check_port_name(path, name)


def check_port_name(path: FieldPath, name: object) -> Iterator[Violation]:
    """Reject the port `name` at `path` unless it is empty or a protocol that Knative supports."""
    if name not in ("", "h2c", "http1"):
        message = f"the port name is {name!r}, but Knative allows only h2c or http1"
        yield Violation(path, message, "Use one of these names, or remove the field.", "invalid-port-name")


def list_autoscaling_annotations(manifest: KubernetesObject) -> list[str]:
    """Return the keys of Knative's autoscaling annotations in the top-level metadata of `manifest`."""
    annotations = get_mapping(manifest, "metadata", "annotations")
    return [key for key in annotations if key.startswith("autoscaling.knative.dev/")]
