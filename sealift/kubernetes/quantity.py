"""Kubernetes resource quantities, such as `500m` and `2Gi`."""

import re
from decimal import Decimal

_QUANTITY = re.compile(r"(?P<number>\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)(?P<suffix>[KMGTPE]i|[mkMGTPE])?")
_EXPONENT = re.compile(r"[eE][-+]?\d")
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL_SUFFIXES = ("m", "", "k", "M", "G", "T", "P", "E")
_MULTIPLIERS = {
    **{suffix: Decimal(1024) ** power for power, suffix in enumerate(_BINARY_SUFFIXES)},
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(_DECIMAL_SUFFIXES, start=-1)},
}


def parse_quantity(quantity: object) -> Decimal | None:
    """Return the value of `quantity` in base units, such as bytes for `2Gi`, or None if it is not a quantity."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match:
        return None
    return Decimal(match["number"]) * _MULTIPLIERS[match["suffix"] or ""]


def canonicalize_quantity(quantity: object) -> object:
    """Return `quantity` as Kubernetes serializes it: `500m` for 0.5, and `1Gi` for `1024Mi`.

    A value that is not a quantity, has an exponent or is finer than `1m` is returned unchanged.
    """
    value = parse_quantity(quantity)
    text = str(quantity)
    if value is None or _EXPONENT.search(text):
        return quantity
    milli_value = value * 1000
    if milli_value != int(milli_value):
        return quantity
    if text.endswith("i") and value >= 1024 and value == int(value):
        return _format_with_largest_suffix(int(value), 1024, _BINARY_SUFFIXES)
    return _format_with_largest_suffix(int(milli_value), 1000, _DECIMAL_SUFFIXES)


def _format_with_largest_suffix(number: int, base: int, suffixes: tuple[str, ...]) -> str:
    """Format `number`, which is in units of `suffixes[0]`, with the largest suffix that leaves an integer."""
    if number == 0:
        return "0"
    suffix_index = 0
    while number % base == 0 and suffix_index < len(suffixes) - 1:
        number //= base
        suffix_index += 1
    return f"{number}{suffixes[suffix_index]}"
