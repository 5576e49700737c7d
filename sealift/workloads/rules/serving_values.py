"""The string values in Serving's ConfigMaps and annotations, parsed as Serving's Go code parses them."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from sealift.core.fields import FieldPath
from sealift.kubernetes.built_in_validation import QUANTITY_PATTERN
from sealift.kubernetes.violation import Violation

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_DURATION_TERM = re.compile(r"([0-9]+\.[0-9]*|\.?[0-9]+)(ns|us|µs|ms|s|m|h)")
_DURATION = re.compile(rf"[-+]?(0|({_DURATION_TERM.pattern})+)")
_SECONDS_BY_UNIT = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), 1)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), 0)
_TYPE_DESCRIPTIONS = {
    "integer": "an integer",
    "number": "a number",
    "duration": "a duration such as 90s",
    "seconds": "a duration in whole seconds such as 90s",
    "boolean": "true or false",
    "quantity": "a quantity such as 500m or 512Mi",
}


@dataclass(frozen=True)
class ValueRule:
    """The valid values of one key.

    Attributes:
        type: The syntax of the value. `seconds` is a duration without a fraction of a second.
        minimum: The lowest valid value; in seconds for a duration.
        maximum: The highest valid value.
        default: The value that Serving uses if the key is absent.
        excludes_minimum: Whether `minimum` itself is invalid.
        keywords: Lower-case values that are valid in any letter case, regardless of `type`.
    """

    type: Literal["integer", "number", "duration", "seconds", "boolean", "quantity", "keyword"]
    minimum: float = -math.inf
    maximum: float = math.inf
    default: float = 0
    excludes_minimum: bool = False
    keywords: tuple[str, ...] = ()

    def parse_value(self, text: object) -> float | None:
        """Return the numeric value of `text`, or None if it is a keyword or invalid. A boolean is 0 or 1."""
        value = _parse_text(self.type, text) if isinstance(text, str) else None
        if value is None or not self.minimum <= value <= self.maximum:
            return None
        return None if self.excludes_minimum and value == self.minimum else value

    def check_value(self, path: FieldPath, text: object, code: str) -> Iterator[Violation]:
        """Yield a violation with `code` if `text` is an invalid string. Other rules report other types."""
        if isinstance(text, str) and text.lower() not in self.keywords and self.parse_value(text) is None:
            yield Violation(path, f"{text!r} is not valid; expected {self._describe()}", "Correct the value.", code)

    def _describe(self) -> str:
        alternatives = [keyword for keyword in self.keywords if keyword]
        if self.type != "keyword":
            unit = "s" if self.type in ("duration", "seconds") else ""
            description = _TYPE_DESCRIPTIONS[self.type]
            if self.minimum > -math.inf:
                description += f", {'above' if self.excludes_minimum else 'at least'} {self.minimum:g}{unit}"
            if self.maximum < math.inf:
                description += f" and at most {self.maximum:g}{unit}"
            alternatives.insert(0, description)
        return " or ".join(alternatives)


def _parse_text(type_name: str, text: str) -> float | None:
    match type_name:
        case "integer" if _INTEGER.fullmatch(text):
            return int(text)
        case "number" if _NUMBER.fullmatch(text):
            return float(text)
        case "boolean":
            return _BOOLEANS.get(text)
        case "quantity" if QUANTITY_PATTERN.fullmatch(text):
            return 0  # No rule compares quantities.
        case "duration" | "seconds" if _DURATION.fullmatch(text):
            terms = _DURATION_TERM.findall(text)
            seconds = round(sum(float(number) * _SECONDS_BY_UNIT[unit] for number, unit in terms), 9)
            if type_name == "duration" or float(seconds).is_integer():
                return -seconds if text.startswith("-") else seconds
    return None


_QUANTITY_RULE = ValueRule("quantity")
_RESOURCE_SUFFIXES = [
    f"{resource}-{bound}" for resource in ("cpu", "memory", "ephemeral-storage") for bound in ("request", "limit")
]
_TLS_MODE_RULE = ValueRule("keyword", keywords=("", "enabled", "disabled"))

# From the constructors that Serving's config webhook calls. These rules are equal in Serving 1.15 and 1.23.
CONFIG_RULES: Mapping[str, Mapping[str, ValueRule]] = {
    "defaults": {
        "revision-timeout-seconds": ValueRule("integer", default=300),
        "max-revision-timeout-seconds": ValueRule("integer", default=600),
        "revision-response-start-timeout-seconds": ValueRule("integer"),
        "revision-idle-timeout-seconds": ValueRule("integer"),
        "container-concurrency": ValueRule("integer", 0),
        "container-concurrency-max-limit": ValueRule("integer", 1, default=1000),
        "allow-container-concurrency-zero": ValueRule("boolean", default=1),
        **{f"revision-{suffix}": _QUANTITY_RULE for suffix in _RESOURCE_SUFFIXES},
    },
    "autoscaler": {
        "enable-scale-to-zero": ValueRule("boolean"),
        "allow-zero-initial-scale": ValueRule("boolean"),
        "max-scale-up-rate": ValueRule("number", 1, excludes_minimum=True),
        "max-scale-down-rate": ValueRule("number", 1, excludes_minimum=True),
        "container-concurrency-target-percentage": ValueRule("number", 0, 100, excludes_minimum=True),
        "container-concurrency-target-default": ValueRule("number", 0.01),
        "requests-per-second-target-default": ValueRule("number", 0.01),
        "target-burst-capacity": ValueRule("number", 0, keywords=("-1", "-1.0")),
        "panic-window-percentage": ValueRule("number", 1, 100),
        "panic-threshold-percentage": ValueRule("number"),
        "activator-capacity": ValueRule("number", 1),
        "initial-scale": ValueRule("integer", 0, default=1),
        "min-scale": ValueRule("integer", 0),
        "max-scale": ValueRule("integer", 0),
        "max-scale-limit": ValueRule("integer", 0),
        "stable-window": ValueRule("seconds", 6, 3600),
        "scale-down-delay": ValueRule("seconds", 0),
        "scale-to-zero-grace-period": ValueRule("duration", 0, excludes_minimum=True),
        "scale-to-zero-pod-retention-period": ValueRule("duration", 0),
    },
    "gc": {
        "retain-since-create-time": ValueRule("duration", 0, keywords=("", "disabled")),
        "retain-since-last-active-time": ValueRule("duration", 0, keywords=("", "disabled")),
        "min-non-active-revisions": ValueRule("integer", 0, default=20),
        "max-non-active-revisions": ValueRule("integer", 0, default=1000, keywords=("", "disabled")),
    },
    "deployment": {
        "progress-deadline": ValueRule("seconds", 0, excludes_minimum=True),
        "digest-resolution-timeout": ValueRule("duration", 0, excludes_minimum=True),
        **{f"queue-sidecar-{suffix}": _QUANTITY_RULE for suffix in _RESOURCE_SUFFIXES},
    },
    "network": {
        "rollout-duration": ValueRule("integer", 0),
        "autocreate-cluster-domain-claims": ValueRule("boolean"),
        "enable-mesh-pod-addressability": ValueRule("boolean"),
        "http-protocol": ValueRule("keyword", keywords=("", "enabled", "disabled", "redirected")),
        "system-internal-tls": _TLS_MODE_RULE,
        "cluster-local-domain-tls": _TLS_MODE_RULE,
    },
}


def get_config_value(config: Mapping[str, Mapping[str, str]], config_map: str, key: str) -> float | None:
    """Return the effective value of `key`, or None if it is a keyword or invalid. `config` has names without prefix."""
    rule = CONFIG_RULES[config_map][key]
    entries = config.get(config_map, {})
    return rule.parse_value(entries[key]) if key in entries else rule.default
