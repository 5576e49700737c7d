"""The YAML loader and the real kubectl decode the same bytes to the same values. No server runs."""

import pytest

from sealift.core.errors import SealiftError
from sealift.core.yaml_loader import parse_documents
from sealift.core.yaml_writer import dump_yaml
from tests.support.kubectl_reference import (
    KNOWN_SCALARS,
    TAGGED_SCALARS,
    generate_json_values,
    generate_plain_scalars,
    generate_quoted_scalars,
    list_mismatches,
    read_with_kubectl,
    tag_types,
)

SEEDS = [1, 2, 3]
YAML_HEADER = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: sample}\nspec:\n"
JSON_HEADER = '{"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "sample"}, "spec": '


def compare_with_kubectl(sources, content, directory):
    """Parse `content` with sealift and with kubectl, and return the result of `list_mismatches`."""
    (expected,) = read_with_kubectl(content.encode(), directory)
    (actual,) = parse_documents(content.encode(), "sample")
    return list_mismatches(sources, actual.data["spec"], expected["spec"])


def format_yaml(sources):
    return YAML_HEADER + "".join(f"  case{index}: {source}\n" for index, source in enumerate(sources))


@pytest.mark.parametrize("seed", SEEDS)
def test_yaml_values_match_kubectl(seed, tmp_path):
    sources = [*KNOWN_SCALARS, *TAGGED_SCALARS, "~", "null", "", "1234567890123456789", "18446744073709551616"]
    sources += generate_plain_scalars(seed, 3000) + generate_quoted_scalars(seed, 500)
    assert compare_with_kubectl(sources, format_yaml(sources), tmp_path) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_yaml_keys_match_kubectl(seed, tmp_path):
    keys = [*KNOWN_SCALARS, *generate_plain_scalars(seed, 2000), "'on'", '"010"', "'<<'"]
    values = [parse_documents(f"- {key}".encode(), "key")[0].data[0] for key in keys]
    # Keys beyond int64 or float32 are rejected.
    keys_in_range = [
        key for key, value in zip(keys, values, strict=True) if isinstance(value, str) or abs(value) < 9e18
    ]
    sources = [f"\n    {key}: value" for key in keys_in_range]
    assert compare_with_kubectl(sources, format_yaml(sources), tmp_path) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_json_values_match_kubectl(seed, tmp_path):
    sources = [*generate_json_values(seed, 500), "1234567890123456789", f'{{"{"k" * 2000}"\n: null}}']
    fields = ",\n\t".join(f'"case{index}":{source}' for index, source in enumerate(sources))
    assert compare_with_kubectl(sources, f"{JSON_HEADER}{{{fields}}}}}", tmp_path) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_dumped_strings_stay_strings_for_kubectl(seed, tmp_path):
    strings = [*KNOWN_SCALARS, *generate_plain_scalars(seed, 1000)]
    manifest = {"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "sample"}, "spec": strings}
    (decoded,) = read_with_kubectl(dump_yaml(manifest).encode(), tmp_path)
    assert decoded["spec"] == strings


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"{YAML_HEADER}  a: |\n    last line".encode(), id="no-final-newline"),
        pytest.param(f"{YAML_HEADER}  a: |\n    x\n    y\n".replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(f"{YAML_HEADER}  a: é\n".encode("utf-16"), id="utf-16"),
        pytest.param(f"{YAML_HEADER}  a: &a {{k: 1}}\n  b: {{k: 2, <<: *a}}\n".encode(), id="merge-after-key"),
        pytest.param(f"{YAML_HEADER}  a: &a {{k: 1}}\n  b: {{<<: [*a, {{k: 2, m: 3}}]}}\n".encode(), id="merge-list"),
        pytest.param(f"{YAML_HEADER}  a: [http://a:80/b, 1:2, y, {{n: 0o7}}]\n".encode(), id="flow"),
        pytest.param(f"{JSON_HEADER}1}}\n{JSON_HEADER}2}}".encode(), id="json-stream"),
        pytest.param(f"{JSON_HEADER}1e-05}}".encode("utf-8-sig"), id="json-with-bom"),
        pytest.param(f"{JSON_HEADER}1}}\n---\n{JSON_HEADER}2}}".encode(), id="json-with-separators"),
    ],
)
def test_file_structure_matches_kubectl(content, tmp_path):
    actual = [document.data["spec"] for document in parse_documents(content, "sample")]
    expected = [manifest["spec"] for manifest in read_with_kubectl(content, tmp_path)]
    assert tag_types(actual) == tag_types(expected)


@pytest.mark.parametrize("source", [".inf", "-.Inf", ".NaN", "{~: a}", "{[a]: b}", "!!int a", r'"\q"', "{<<: 1}", "*a"])
def test_loader_rejects_what_kubectl_rejects(source, tmp_path):
    content = format_yaml([source]).encode()
    with pytest.raises(ValueError, match="error"):
        read_with_kubectl(content, tmp_path)
    with pytest.raises(SealiftError, match="sample:5"):
        parse_documents(content, "sample")
