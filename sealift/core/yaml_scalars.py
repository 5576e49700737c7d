"""The scalar rules of go-yaml v2 behind sigs.k8s.io/yaml, which are neither those of YAML 1.1 nor of YAML 1.2."""

import math
import re
import struct
from decimal import Decimal

type Scalar = str | int | float | bool | None

TAG_PREFIX = "tag:yaml.org,2002:"

_INT64_RANGE = range(-(1 << 63), 1 << 63)
_INT64_OR_UINT64_RANGE = range(-(1 << 63), 1 << 64)
_KEYWORDS: dict[str, Scalar] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{f"{sign}.{name}": float(f"{sign}inf") for sign in ("", "+", "-") for name in ("inf", "Inf", "INF")},
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_SIGNED_BINARY_DIGITS = re.compile(r"0b[-+][01]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")


def resolve_plain_scalar(text: str) -> Scalar:
    """Return the value of the unquoted, untagged scalar `text`. Dates and base 60 numbers stay strings."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if text[0] == "." and not _FRACTION.fullmatch(text):
        return text
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match["octal"] else 0)
        # Go parses a uint64 only without a sign.
        valid_range = _INT64_RANGE if digits[0] == "+" else _INT64_OR_UINT64_RANGE
        if integer in valid_range:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    if _SIGNED_BINARY_DIGITS.fullmatch(digits) and (integer := int(digits[2:], 2)) in _INT64_RANGE:
        return integer
    return text


def format_float_key(number: float) -> str:
    """Format `number` as Go's `strconv.FormatFloat(number, 'g', -1, 32)`. Raise `OverflowError` beyond float32."""
    packed = struct.pack("<f", number)
    (rounded,) = struct.unpack("<f", packed)
    candidates = (f"{rounded:.{precision}e}" for precision in range(9))
    shortest = next(text for text in candidates if struct.pack("<f", float(text)) == packed)
    decimal = Decimal(shortest)
    return f"{decimal:f}" if -4 <= decimal.adjusted() < 6 else shortest
