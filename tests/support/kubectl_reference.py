"""Seeded YAML and JSON inputs, and the values that the real kubectl decodes from them."""

import json
import random
import subprocess
from pathlib import Path

from sandbox import tools
from sandbox.ports import reserve_closed_address

_KNOWN_SCALAR_TEXT = """
1e-05 1E5 1e+5 1.e3 .5 -.5 +.5 .5_0 ._5 .e1 1. 1.0 2.50 1e21 1e-7 1e400 1e-400 -0 -0.0 +1 0o440 0O17 0o8 0440 -0440
08 089.5 0x1F 0X1f -0x1f 0x 0x1p2 0b101 0B1 -0b11 0b-11 1_000 1__0 _1 1_ -_1 0_7 1,000 12:30 1:2:3.5 2024-01-02
2024-01-02T03:04:05Z 2024-1-2 1.2.3 100m 512Mi 1e3m 9007199254740992 -9007199254740992 1000000000000000000
y Y yes Yes YES yEs n N no No NO on On ON oN off Off OFF true True TRUE tRUE false False FALSE t f
nULL nil None inf nan NaN Infinity .iNf -.nan = <<a
"""
KNOWN_SCALARS = _KNOWN_SCALAR_TEXT.split()
TAGGED_SCALARS = ["!!str 12", "!!str y", "! 12", "!!int '0o17'", "!!float 1", "!!bool 'y'", "!!binary aGk="]
_NUMBER_PARTS = [*"00011789_..+-eExob", "0x", "0o", "0b", "e-", "f", ":", "000", "1234567"]
_ESCAPES = [rf"\{character}" for character in '0abtnvfre "\\N_LP']
_ESCAPES += [r"\x41", r"\xe9", r"\x7f", r"\u00e9", r"\u2028", r"\ufeff", r"\uffff", r"\U0001F6A2", "\\\n      "]
_TEXT_PARTS = [*"ab y1#:-,[]{}&*!|>%@`<=\t", "é", "\N{NO-BREAK SPACE}", "\N{SHIP}", "\n      ", "\n\n      "]
_JSON_PARTS = [r"\/", r"\b", r"\n", r"\"", r"\\", r"\u0000", r"\ud83d\udea2", r"\ud83d", r"\udea2", r"\u0085"]
_JSON_PARTS += [*"a #:{[,'", "é", "\x7f", "\x85", "\u2028", "\uffff"]


def _join_random_parts(generator: random.Random, parts: list[str]) -> str:
    return "".join(generator.choices(parts, k=generator.randint(1, 6)))


def generate_plain_scalars(seed: int, count: int) -> list[str]:
    """Return unquoted scalars that are numbers or nearly numbers."""
    generator = random.Random(seed)
    scalars = (_join_random_parts(generator, _NUMBER_PARTS) for _ in range(count))
    return [scalar for scalar in scalars if scalar != "-" and not scalar.endswith(":")]


def generate_quoted_scalars(seed: int, count: int) -> list[str]:
    """Return `count` scalars of each quoted and block style, for a key that is indented by at most four spaces."""
    generator = random.Random(seed)
    scalars = []
    for _ in range(count):
        double_quoted = _join_random_parts(generator, [*_TEXT_PARTS, *_ESCAPES, "'"])
        single_quoted = _join_random_parts(generator, [*_TEXT_PARTS, "''", "\\", '"'])
        block_header = generator.choice("|>") + generator.choice(["", "-", "+"])
        block = _join_random_parts(generator, [*_TEXT_PARTS, "\\n", "'", '"'])
        scalars += [f'"{double_quoted}"', f"'{single_quoted}'", f"{block_header}\n      a{block}"]
    return scalars


def generate_json_values(seed: int, count: int) -> list[str]:
    """Return `count` JSON strings and `count` JSON numbers, as source text."""
    generator = random.Random(seed)
    values = []
    for _ in range(count):
        mantissa = generator.choice(["0", "-0", "1", "-17", "1.0", "0.1", "123.456"])
        exponent = generator.choice(["", "e-05", "E5", "e+2", "e0", "e21"])
        values += [f'"{_join_random_parts(generator, _JSON_PARTS)}"', mantissa + exponent]
    return values


def read_with_kubectl(content: bytes, directory: Path) -> list[dict]:
    """Return the objects that kubectl decodes from `content`, with no API server. Raise `ValueError` if it fails."""
    command = [
        tools.get_tool_path("kubectl"),
        f"--server=http://{reserve_closed_address()}",
        "annotate",
        "--local",
        "--filename=-",
        "--output=json",
        "absent-",  # Removing an absent annotation leaves each object unchanged.
    ]
    result = subprocess.run(command, input=content, capture_output=True, env={"HOME": str(directory)})
    if result.returncode:
        raise ValueError(result.stderr.decode())
    decoder = json.JSONDecoder()
    remaining_output = result.stdout.decode()
    objects = []
    while remaining_output:
        manifest, end_offset = decoder.raw_decode(remaining_output)
        objects.append(manifest)
        remaining_output = remaining_output[end_offset:].lstrip()
    return objects


def list_mismatches(sources, actual_spec, expected_spec):
    """Return the source, actual value and expected value of each field `case<index>` that differs."""
    mismatches = []
    for index, source in enumerate(sources):
        actual_value = actual_spec.get(f"case{index}", "<missing field>")
        expected_value = expected_spec[f"case{index}"]
        if tag_types(actual_value) != tag_types(expected_value):
            mismatches.append((source, actual_value, expected_value))
    return mismatches


def tag_types(data):
    """Return `data` in a form that compares as JSON does: 1 equals 1.0, and differs from true."""
    if isinstance(data, dict):
        return {key: tag_types(value) for key, value in data.items()}
    if isinstance(data, list):
        return [tag_types(value) for value in data]
    if isinstance(data, bool):
        return ("boolean", data)
    # Beyond int64, kubectl has only float64.
    return float(data) if isinstance(data, int) and abs(data) >= 1 << 63 else data
