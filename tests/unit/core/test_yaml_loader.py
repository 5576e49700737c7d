"""Parsing of YAML and JSON. tests/e2e/workloads/test_kubectl_parity.py compares the results with kubectl's."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealift.core import document_builder
from sealift.core.errors import SealiftError
from sealift.core.yaml_loader import parse_documents
from sealift.core.yaml_writer import dump_yaml

STRINGS = st.text(st.characters(exclude_categories=("C",)), max_size=12)
JSON_VALUES = st.recursive(
    st.booleans() | st.integers() | STRINGS,
    lambda children: st.lists(children) | st.dictionaries(STRINGS, children),
    max_leaves=12,
)
# Each level references the previous level twice.
EXPONENTIAL_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{level}: &a{level} [*a{level - 1}, *a{level - 1}]\n" for level in range(1, 60)
)
REPEATED_MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{level}: &a{level} {{<<: [*a{level - 1}, *a{level - 1}]}}\n" for level in range(1, 60)
)


def parse_values(text):
    content = text if isinstance(text, bytes) else text.encode()
    return [document.data for document in parse_documents(content, "f.yaml")]


def get_parse_finding(text):
    with pytest.raises(SealiftError) as raised:
        parse_values(text)
    (finding,) = raised.value.findings
    return finding


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"a: 1\r\n", id="crlf"),
        pytest.param(b"\xef\xbb\xbfa: 1\n", id="bom"),
        pytest.param("a: 1".encode("utf-16"), id="utf-16"),
        pytest.param(b"---\n---\n# note\n---\na: 1\n---\n", id="empty-documents"),
        pytest.param(b'{\n\t"a": 1\n}', id="json-with-tabs"),
    ],
)
def test_encoding_and_layout_do_not_change_the_data(content):
    assert parse_values(content) == [{"a": 1}]


def test_scalars_resolve_as_in_kubectl():
    values = parse_values("a: 2024-01-02\nb: 12:30\nc: =\n80: yes\nd: 0644")
    assert values == [{"a": "2024-01-02", "b": "12:30", "c": "=", "80": True, "d": 420}]


def test_alias_refers_to_the_latest_definition_of_its_anchor():
    assert parse_values("- &x {a: 1}\n- &x {a: 2}\n- {<<: *x, b: 3}") == [[{"a": 1}, {"a": 2}, {"a": 2, "b": 3}]]


def test_alias_is_a_copy_of_the_anchored_value():
    ((anchored_value, aliased_value),) = parse_values("- &x {a: 1}\n- *x")
    assert aliased_value is not anchored_value


def test_location_has_the_line_of_the_field_or_its_parent():
    (document,) = parse_documents(b"a:\n  b:\n    - x\n    - y: 1\n", "f.yaml")
    assert document.format_location("a", "b", 1, "y") == "f.yaml:4: a.b[1].y"
    assert document.format_location("a", "absent") == "f.yaml:1: a.absent"


def test_json_fields_keep_their_lines():
    (document,) = parse_documents(b'{\n"a": [\n1,\n{"b": "\\n"}]}', "f.json")
    assert document.format_location("a", 1, "b") == "f.json:4: a[1].b"


@pytest.mark.parametrize(
    ("text", "location", "code"),
    [
        ("a:\n\tb: 1", "f.yaml:2", "invalid-yaml"),
        (b"a: caf\xe9\n", "f.yaml", "invalid-encoding"),
        ("a: !!python/object:os.system x", "f.yaml:1", "invalid-yaml-tag"),
        ("[" * 101 + "]" * 101, "f.yaml:1", "nesting-too-deep"),
        ("&a [*a]", "f.yaml:1", "undefined-yaml-alias"),
        ("a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> topic\n", "f.yaml:2", "merge-conflict"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_invalid_file_is_rejected_with_its_location(text, location, code):
    finding = get_parse_finding(text)
    assert finding.location == location
    assert finding.code == code


@pytest.mark.parametrize(("text", "key"), [("a: 1\na: 2", "a"), ("on: 1\nyes: 2", "true")])
def test_keys_that_kubectl_reads_as_equal_are_duplicates(text, key):
    finding = get_parse_finding(text)
    assert finding.location == "f.yaml:2"
    assert finding.code == "duplicate-key"
    assert f"key {key} " in finding.message


def test_extreme_nesting_is_rejected_without_a_stack_overflow():
    # The code depends on whether libyaml's own depth limit applies first.
    assert "nesting" in get_parse_finding("[" * 5000).message


def test_expanded_value_count_is_bounded(monkeypatch):
    monkeypatch.setattr(document_builder, "MAX_VALUE_COUNT", 20_000)
    finding = get_parse_finding(EXPONENTIAL_ALIASES)
    assert finding.code == "expansion-too-large"
    assert "20,000" in finding.message


@pytest.mark.parametrize("anchored_template", ["{}", "{{? {} : 1}}", "[{}]"], ids=["value", "key", "list"])
def test_expanded_size_is_bounded_in_bytes(anchored_template):
    anchored_value = anchored_template.format("x" * (1 << 20))
    aliases = ", ".join(["*a"] * 3000)
    finding = get_parse_finding(f"a: &a {anchored_value}\nb: [{aliases}]\n")
    assert finding.location == "f.yaml:2"
    assert finding.code == "expansion-too-large"
    assert "32 MiB" in finding.message


def test_repeated_merges_do_not_grow_exponentially():
    (data,) = parse_values(REPEATED_MERGES)
    assert data["a59"] == {"x": 1}


@given(JSON_VALUES)
def test_dumped_yaml_and_json_round_trip(value):
    assert parse_values(dump_yaml([value])) == [[value]]
    assert parse_values(json.dumps([value], ensure_ascii=False)) == [[value]]


@given(st.text("ab:-[]{},&*!|>'\"#?<=.01 \n", max_size=30))
def test_arbitrary_text_produces_json_data_or_a_finding(text):
    try:
        json.dumps(parse_values(text))
    except SealiftError as error:
        assert str(error).startswith("f.yaml")  # noqa: PT017


@pytest.mark.parametrize(
    "template", ["*{}", "!{} a", "!!{}", "!!int {}", "!!binary {}!", "@{}", "'{}", '"{}\\q"', "{{{}", "!%ff{}", "|{}"]
)
def test_syntax_error_omits_the_value(template):
    finding = get_parse_finding(f"stringData:\n  password: {template.format('hunter2')}\n")
    assert finding.location.startswith("f.yaml")
    assert "hunter2" not in str(finding)


def test_pulumi_dialect_keeps_yaml_1_1_booleans_and_keys_as_strings():
    (document,) = parse_documents(b"on: n\n010: true\nb: 0o7", "Pulumi.dev.yaml", dialect="pulumi")
    assert document.data == {"on": "n", "010": True, "b": 7}
