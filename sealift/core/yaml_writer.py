"""Serialization to YAML that kubectl and YAML 1.1 parsers both read back unchanged."""

from typing import Any

import yaml

from sealift.core.yaml_scalars import TAG_PREFIX, resolve_plain_scalar


class _QuotingDumper(yaml.CSafeDumper):
    """Quotes each string that either kubectl or a YAML 1.1 parser would read as another type."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        is_plain_string = kind is yaml.ScalarNode and implicit[0] and tag == f"{TAG_PREFIX}str"
        if is_plain_string and not isinstance(resolve_plain_scalar(value), str):
            return f"{TAG_PREFIX}float"  # Any tag but `str` makes the emitter quote the string.
        return tag


def dump_yaml(data: Any) -> str:
    """Return `data` as one YAML document, with the keys in their original order."""
    return yaml.dump(data, Dumper=_QuotingDumper, sort_keys=False, width=200, allow_unicode=True)
