"""The parser for `WWW-Authenticate`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sealift.oci.registry.auth import Challenge, parse_challenges

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=100)
tokens = st.text("abc", min_size=1, max_size=3)
parameter_values = st.text('a ,="\\', max_size=6)


def format_challenge(challenge):
    parameters = (f"{name}={json.dumps(value)}" for name, value in challenge.parameters.items())
    return f"{challenge.scheme} {', '.join(parameters)}"


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("", []),
        ('Negotiate, Basic realm="x"', [Challenge("negotiate"), Challenge("basic", {"realm": "x"})]),
        ('Bearer realm="u",scope="r:a:pull,push"', [Challenge("bearer", {"realm": "u", "scope": "r:a:pull,push"})]),
        ('BEARER Realm = https://a/b , service=""', [Challenge("bearer", {"realm": "https://a/b", "service": ""})]),
        (r'Basic realm="say \"Bearer, x\"",,', [Challenge("basic", {"realm": 'say "Bearer, x"'})]),
    ],
)
def test_parse_challenges_follows_the_rfc_grammar(header, expected):
    assert parse_challenges(header) == expected


@deterministic
@given(st.lists(st.builds(Challenge, tokens, st.dictionaries(tokens, parameter_values)), max_size=3))
def test_formatted_challenges_round_trip(challenges):
    assert parse_challenges(", ".join(map(format_challenge, challenges))) == challenges


@deterministic
@given(st.text('aB ,="\\\t'))
def test_arbitrary_header_yields_only_named_schemes(header):
    for challenge in parse_challenges(header):
        assert challenge.scheme.isalpha()
