"""Which project files a bundle includes, and which it rejects."""

from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from tests.support.bundle_projects import (
    POD_TEMPLATE,
    WORKLOADS_DIRECTORY,
    bundle_project_files,
    list_locations,
    raises_error_code,
    write_contents,
    write_files,
)


@pytest.fixture(autouse=True)
def _project(_isolated_directory):
    write_contents({"example.com/app:1": [b"layer"]})


def test_bundle_excludes_stack_config_keys_and_state():
    write_files({"app.yaml": POD_TEMPLATE % "example.com/app:1"}, WORKLOADS_DIRECTORY)
    private_files = [
        "Pulumi.prod.yaml",
        "kubeconfig",
        "passphrase",
        "stacks/prod/kubeconfig.yaml",
        "stacks/prod/vendor/a.key",
        "stacks/prod/workloads/tls.key",
        "stacks/prod/workloads/.env",
        "state/.pulumi/prod.json",
    ]
    write_files(dict.fromkeys(private_files, "private value"))
    assert list(bundle_project_files()) == [
        "Pulumi.yaml",
        "__main__.py",
        "stacks/prod/contents.yaml",
        "stacks/prod/lock.yaml",
        "stacks/prod/workloads/app.yaml",
    ]
    assert b"private value" not in Path("prod.tar").read_bytes()


@pytest.mark.parametrize("name", ["Pulumi.yaml", "__main__.py"])
def test_bundle_rejects_missing_program_file(name):
    Path(name).unlink()
    with raises_error_code("program-file-missing") as raised:
        bundle_project_files()
    assert list_locations(raised.value) == [name]


@pytest.mark.parametrize(
    "link",
    [WORKLOADS_DIRECTORY, f"{WORKLOADS_DIRECTORY}/shared", f"{WORKLOADS_DIRECTORY}/team/shared", "requirements.txt"],
)
def test_bundle_rejects_dangling_link(link):
    Path(link).parent.mkdir(parents=True, exist_ok=True)
    Path(link).symlink_to("../missing")
    with raises_error_code("dangling-link") as raised:
        bundle_project_files()
    assert raised.value.findings[0].location.endswith(link)


def test_bundle_rejects_plaintext_secret_in_project_config():
    config = "config:\n  sealift:secrets:\n    value: {database: hunter2}\n"
    write_files({"Pulumi.yaml": f"name: test\nruntime: python\n{config}"})
    with pytest.raises(SealiftError, match=r"Pulumi\.yaml.*secrets") as raised:
        bundle_project_files()
    assert "hunter2" not in str(raised.value)
