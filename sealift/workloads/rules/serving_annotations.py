"""The annotations of a revision template that Serving's webhook validates."""

from collections.abc import Iterator, Mapping
from typing import Any

from sealift.kubernetes.violation import Violation
from sealift.workloads.environment import WorkloadEnvironment
from sealift.workloads.rules.serving_values import ValueRule, get_config_value

_CODE = "invalid-serving-annotation"
_AUTOSCALING = "autoscaling.knative.dev/"
_KPA_CLASS = "kpa.autoscaling.knative.dev"
_HPA_CLASS = "hpa.autoscaling.knative.dev"
_NETWORKING = "networking.knative.dev"
_NETWORKING_VALIDATION_VERSION = (1, 21)
_NETWORKING_ANNOTATIONS = (
    "certificate-class",
    "certificate.class",
    "disable-auto-tls",
    "disable-external-domain-tls",
    "disableAutoTLS",
    "http-protocol",
    "httpOption",
    "ingress-class",
    "ingress.class",
)
_OPTIONAL_DURATION_RULE = ValueRule("seconds", 0, keywords=("",))
_TEMPLATE_RULES = {
    f"{_AUTOSCALING}min-scale": ValueRule("integer", 0),
    f"{_AUTOSCALING}max-scale": ValueRule("integer", 0),
    f"{_AUTOSCALING}initial-scale": ValueRule("integer", 0),
    f"{_AUTOSCALING}activation-scale": ValueRule("integer", 2),
    f"{_AUTOSCALING}target": ValueRule("number", 0.01),
    f"{_AUTOSCALING}target-utilization-percentage": ValueRule("number", 1, 100),
    f"{_AUTOSCALING}target-burst-capacity": ValueRule("number", 0, keywords=("-1", "-1.0")),
    f"{_AUTOSCALING}panic-window-percentage": ValueRule("number", 1, 100),
    f"{_AUTOSCALING}panic-threshold-percentage": ValueRule("number", 110, 1000),
    f"{_AUTOSCALING}window": ValueRule("seconds", 6, 3600),
    f"{_AUTOSCALING}scale-down-delay": ValueRule("seconds", 0, 3600),
    f"{_AUTOSCALING}scale-to-zero-pod-retention-period": ValueRule("duration", 0, 3600),
    "serving.knative.dev/progress-deadline": _OPTIONAL_DURATION_RULE,
    "queue.sidecar.serving.knative.dev/resource-percentage": ValueRule("number", 0.1, 100),
    **{
        f"queue.sidecar.serving.knative.dev/{resource}-resource-{bound}": ValueRule("quantity")
        for resource in ("cpu", "memory", "ephemeral-storage")
        for bound in ("request", "limit")
    },
}


def check_template_annotations(annotations: Mapping[str, Any], environment: WorkloadEnvironment) -> Iterator[Violation]:
    """Yield a violation, relative to `annotations`, for each value that Serving denies in a revision template."""
    for name, rule in _TEMPLATE_RULES.items():
        key = _resolve_key(annotations, name)
        yield from rule.check_value((key,), annotations.get(key), _CODE)
    yield from _check_scale_bounds(annotations, environment)
    yield from _check_autoscaler_class(annotations, environment)
    if environment.serving_version >= _NETWORKING_VALIDATION_VERSION:
        for key in annotations:
            if key.startswith(_NETWORKING) and key.removeprefix(f"{_NETWORKING}/") not in _NETWORKING_ANNOTATIONS:
                hint = "Correct the key. `visibility` is a label of the Service, not an annotation."
                yield Violation((key,), f"Serving has no annotation {key}", hint, _CODE)


def check_rollout_duration(annotations: Mapping[str, Any]) -> Iterator[Violation]:
    """Yield a violation, relative to the `annotations` of a Service or Route, for an invalid rollout duration."""
    key = _resolve_key(annotations, "serving.knative.dev/rollout-duration")
    yield from _OPTIONAL_DURATION_RULE.check_value((key,), annotations.get(key), _CODE)


def _resolve_key(annotations: Mapping[str, Any], name: str) -> str:
    """Return the key that Serving reads for `name`: its legacy camel-case form if only that form is set."""
    first_word, *other_words = name.split("-")
    legacy_name = first_word + "".join(word.capitalize() for word in other_words)
    has_legacy_form = not name.endswith(("activation-scale", "progress-deadline", "-request", "-limit"))
    return legacy_name if has_legacy_form and name not in annotations and legacy_name in annotations else name


def _read_scale(annotations: Mapping[str, Any], name: str) -> tuple[str, float | None]:
    key = _resolve_key(annotations, f"{_AUTOSCALING}{name}")
    return key, _TEMPLATE_RULES[f"{_AUTOSCALING}{name}"].parse_value(annotations.get(key))


def _check_scale_bounds(annotations: Mapping[str, Any], environment: WorkloadEnvironment) -> Iterator[Violation]:
    for lower_name, upper_name in (
        ("min-scale", "max-scale"),
        ("min-scale", "activation-scale"),
        ("activation-scale", "max-scale"),
    ):
        lower_key, lower_scale = _read_scale(annotations, lower_name)
        _, upper_scale = _read_scale(annotations, upper_name)
        if lower_scale and upper_scale and lower_scale > upper_scale:
            message = f"{lower_name} is {lower_scale}, which is above {upper_name} ({upper_scale})"
            yield Violation((lower_key,), message, "Correct one of the two.", _CODE)

    config = environment.serving_config
    if config is None:
        return
    max_key, max_scale = _read_scale(annotations, "max-scale")
    limit = get_config_value(config, "autoscaler", "max-scale-limit")
    if limit and max_scale is not None and not 1 <= max_scale <= limit:
        hint = "Correct the value, or raise `max-scale-limit` under knative.serving.spec.config.autoscaler."
        yield Violation((max_key,), f"max-scale is {max_scale}; expected a value from 1 to {limit}", hint, _CODE)
    initial_key, initial_scale = _read_scale(annotations, "initial-scale")
    if initial_scale == 0 and get_config_value(config, "autoscaler", "allow-zero-initial-scale") == 0:
        hint = 'Add `allow-zero-initial-scale: "true"` under knative.serving.spec.config.autoscaler.'
        yield Violation((initial_key,), "Serving does not allow an initial scale of 0", hint, _CODE)


def _check_autoscaler_class(annotations: Mapping[str, Any], environment: WorkloadEnvironment) -> Iterator[Violation]:
    class_key = f"{_AUTOSCALING}class"
    class_name = annotations.get(class_key)
    if str(class_name).endswith(".knative.dev") and class_name not in (_KPA_CLASS, _HPA_CLASS):
        message = f"{class_name!r} is not an autoscaler class of Knative"
        yield Violation((class_key,), message, f"Write {_KPA_CLASS} or {_HPA_CLASS}.", _CODE)
    if class_name is None and environment.serving_config is not None:
        class_name = environment.serving_config.get("autoscaler", {}).get("pod-autoscaler-class", _KPA_CLASS)
    metric_key = f"{_AUTOSCALING}metric"
    metric = annotations.get(metric_key, "concurrency")
    if class_name == _KPA_CLASS and metric not in ("concurrency", "rps"):
        hint = f"Write concurrency or rps, or set `{class_key}: {_HPA_CLASS}`."
        yield Violation((metric_key,), f"the autoscaler {_KPA_CLASS} has no metric {metric!r}", hint, _CODE)
