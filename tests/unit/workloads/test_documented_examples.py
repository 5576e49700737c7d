"""The examples in the docs on workloads and fleets. tests/unit/test_docs.py checks their sites and contents."""

import re

import pytest
import yaml

from sandbox import REPOSITORY_ROOT
from sealift.core.fields import format_field_path, iter_leaves
from sealift.fleet import Contract, RegistryContract
from sealift.workloads.validation import validate_workloads
from tests.support.fleets import EXAMPLE_FLEET_DIRECTORY
from tests.support.manual import list_code_blocks
from tests.support.workload_samples import (
    CURRENT_RCO,
    build_environment,
    load_manifest_text,
    read_upstream_crds,
    render_documents,
)

# The first line of each block is a comment with the file name.
BLOCKS_BY_FILE_NAME = {
    block.partition("\n")[0].removeprefix("# "): block
    for block in list_code_blocks("yaml", "docs/workloads.md", "docs/fleets.md")
}
MANIFEST_FILE_NAMES = [name for name in BLOCKS_BY_FILE_NAME if not re.match(r"Pulumi\.|.*/contents\.yaml", name)]


@pytest.mark.parametrize("file_name", MANIFEST_FILE_NAMES)
def test_documented_manifest_is_valid_under_the_real_crds(tmp_path, file_name):
    documents = load_manifest_text(tmp_path, BLOCKS_BY_FILE_NAME[file_name])
    assert documents
    assert validate_workloads(documents, build_environment(crds=read_upstream_crds(CURRENT_RCO))) == []


def test_documented_fleet_matches_the_example_project():
    file_names = [name for name in BLOCKS_BY_FILE_NAME if (EXAMPLE_FLEET_DIRECTORY / name).is_file()]
    assert len(file_names) == 5
    for name in file_names:
        assert yaml.safe_load(BLOCKS_BY_FILE_NAME[name]) == yaml.safe_load((EXAMPLE_FLEET_DIRECTORY / name).read_text())


def test_documented_dockerfile_builds_from_the_mirror(tmp_path):
    (dockerfile_text,) = list_code_blocks("dockerfile", "docs/workloads.md")
    (tmp_path / "Dockerfile").write_text(dockerfile_text)
    text = BLOCKS_BY_FILE_NAME["stacks/prod/workloads/shop.yaml"].replace("quay.io/example/shop:2.1", "../Dockerfile")
    documents = load_manifest_text(tmp_path, text)
    environment = build_environment(contents={"images": ["python:3.12-slim"]})
    assert validate_workloads(documents, environment) == []
    (build,) = render_documents(documents, environment).builds
    assert list(build.args) == ["BASE"]


def test_documented_contract_table_has_exactly_the_contract_keys():
    _, _, table = (REPOSITORY_ROOT / "docs/fleets.md").read_text().partition("### The contract")
    key_cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    documented_keys = [*re.findall("`(.*?)`", cell) for cell in key_cells]
    contract = Contract(registry=RegistryContract(url="")).model_dump(by_alias=True)
    assert documented_keys == [format_field_path(path) for path, _ in iter_leaves(contract)]
