"""Conversion of JSON text to YAML parser events, so that both formats share one document builder."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

_CONTAINER_START = re.compile(r"[ \t\r\n]*[{\[]")
_NON_WHITESPACE = re.compile(r"[^ \t\r\n]")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[-+.\w]+')
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_json_stream(text: str) -> bool:
    """Return whether `text` is one or more JSON values. kubectl reads anything else as YAML."""
    if not _CONTAINER_START.match(text):
        return False
    decoder = json.JSONDecoder()
    offset = 0
    try:
        while value_start := _NON_WHITESPACE.search(text, offset):
            _, offset = decoder.raw_decode(text, value_start.start())
    except ValueError, RecursionError:
        return False
    return True


def generate_json_events(text: str) -> Iterator[Any]:
    """Yield YAML events for the valid JSON stream `text`, whose strings a YAML parser could reject or fold."""
    mark = yaml.Mark("", 0, 0, 0, None, 0)
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            mark = yaml.Mark("", 0, mark.line + 1, 0, None, 0)
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True, mark)
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True, mark)
        elif token in ("}", "]"):
            yield yaml.CollectionEndEvent(mark)
        elif token.startswith('"'):
            string = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", json.loads(token))
            yield yaml.ScalarEvent(None, None, (False, True), string, mark, style='"')
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token, mark)
