"""Parsing and comparison of version strings."""

import re


def parse_version(version: str) -> tuple[int, ...]:
    """Return the first three numbers in `version` as a sort key: (1, 34, 2) for `v1.34.2-eks`."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def get_minor_version(version: str) -> str:
    """Return `version` without its patch number: `1.34` for `1.34.2`."""
    return ".".join(version.split(".")[:2])
