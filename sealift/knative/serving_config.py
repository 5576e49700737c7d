"""Validation of the entries in Serving's ConfigMaps.

Serving's config webhook denies an invalid value, so the operator never finishes. Serving ignores a misspelled key.
"""

from collections.abc import Collection, Iterator, Mapping

from sealift.core.fields import FieldPath, get_mapping
from sealift.kubernetes.built_in_validation import find_misspelled_name
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation
from sealift.workloads.rules.feature_flags import POD_SPEC_FLAGS
from sealift.workloads.rules.serving_values import CONFIG_RULES, ValueRule, get_config_value

type ServingConfig = Mapping[str, Mapping[str, str]]

_CODE = "invalid-serving-config"
_MIN_TYPO_SIMILARITY = 0.94  # Different keys share long prefixes, such as `kubernetes.podspec-`.
_FLAG_RULE = ValueRule("keyword", keywords=("enabled", "allowed", "disabled"))
_SECURE_POD_DEFAULTS_RULE = ValueRule("keyword", keywords=(*_FLAG_RULE.keywords, "allowrootbounded"))
# The value of the first key may not exceed that of the second. The flag says that an upper value of 0 is unlimited.
_ORDERED_KEYS = (
    ("defaults", "revision-timeout-seconds", "max-revision-timeout-seconds", False),
    ("defaults", "revision-response-start-timeout-seconds", "revision-timeout-seconds", False),
    ("defaults", "revision-idle-timeout-seconds", "revision-timeout-seconds", False),
    ("defaults", "container-concurrency", "container-concurrency-max-limit", False),
    ("autoscaler", "min-scale", "max-scale", True),
    ("autoscaler", "max-scale", "max-scale-limit", True),
    ("gc", "min-non-active-revisions", "max-non-active-revisions", False),
)


def extract_serving_config(serving_spec: KubernetesObject) -> ServingConfig:
    """Return the entries of each ConfigMap in a complete `serving_spec`, by its name without `config-`."""
    return {name.removeprefix("config-"): entries for name, entries in get_mapping(serving_spec, "config").items()}


def check_serving_config(config: ServingConfig, release_flags: Collection[str]) -> Iterator[Violation]:
    """Yield a violation for each entry that Serving denies or ignores. Paths start with the key in `config`.

    `release_flags` are the feature flags of the locked release.
    """
    flag_rules = dict.fromkeys((*release_flags, *POD_SPEC_FLAGS), _FLAG_RULE)
    flag_rules["secure-pod-defaults"] = _SECURE_POD_DEFAULTS_RULE
    for name, rules in {**CONFIG_RULES, "features": flag_rules}.items():
        for key, value in config.get(name, {}).items():
            if key in rules:
                yield from rules[key].check_value((name, key), value, _CODE)
            elif key.islower():  # Serving also reads legacy keys in camel case.
                yield from _check_spelling((name, key), list(rules))
    yield from _check_key_order(config)
    yield from _check_zero_scales(config)


def _check_spelling(path: FieldPath, known_keys: list[str]) -> Iterator[Violation]:
    if known_key := find_misspelled_name(str(path[-1]), known_keys, _MIN_TYPO_SIMILARITY):
        yield Violation(path, "unknown key, which Serving would ignore", f"Did you mean {known_key}?", _CODE)


def _check_key_order(config: ServingConfig) -> Iterator[Violation]:
    for name, lower_key, upper_key, is_zero_unlimited in _ORDERED_KEYS:
        lower_value = get_config_value(config, name, lower_key)
        upper_value = get_config_value(config, name, upper_key)
        if not lower_value or upper_value is None or (is_zero_unlimited and upper_value == 0):
            continue
        if lower_value > upper_value:
            key = lower_key if lower_key in config[name] else upper_key
            message = f"{lower_key} is {lower_value}, which is above {upper_key} ({upper_value})"
            yield Violation((name, key), message, "Set both keys, so that the first is at most the second.", _CODE)


def _check_zero_scales(config: ServingConfig) -> Iterator[Violation]:
    values = {key: get_config_value(config, "autoscaler", key) for key in CONFIG_RULES["autoscaler"]}
    if values["initial-scale"] == 0 and values["allow-zero-initial-scale"] == 0:
        hint = 'Add `allow-zero-initial-scale: "true"`.'
        yield Violation(("autoscaler", "initial-scale"), "Serving does not allow an initial scale of 0", hint, _CODE)
    if values["max-scale-limit"] and values["max-scale"] == 0:
        hint = f"Set `max-scale` to a value from 1 to {values['max-scale-limit']}."
        yield Violation(("autoscaler", "max-scale-limit"), "max-scale-limit requires max-scale", hint, _CODE)
