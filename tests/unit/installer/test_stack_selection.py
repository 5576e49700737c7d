from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from sealift.installer.stack_selection import select_install_stack, select_rollback_stack


def write_stacks(contents_by_stack):
    for stack_name, contents_name in contents_by_stack.items():
        Path(f"Pulumi.{stack_name}.yaml").write_text(f"config:\n  sealift:contents: {contents_name}\n")


@pytest.mark.parametrize(
    ("contents_by_stack", "requested_name", "expected_name"),
    [({}, None, "app"), ({}, "prod", "prod"), ({"prod": "app", "edge": "other"}, None, "prod")],
)
def test_install_selects_stack_for_bundled_contents(workspace, contents_by_stack, requested_name, expected_name):
    write_stacks(contents_by_stack)
    assert select_install_stack(workspace.root, requested_name, ["app"], Path("app.tar")) == expected_name


@pytest.mark.parametrize(
    ("requested_name", "contents_names", "expected_code"),
    [
        (None, ["app"], "bundle-contents-mismatch"),
        ("new", ["app", "web"], "bundle-contents-mismatch"),
        ("../prod", ["app"], "invalid-stack-name"),
    ],
)
def test_install_rejects_unsuitable_stack(workspace, requested_name, contents_names, expected_code):
    write_stacks({"edge": "other"})
    with pytest.raises(SealiftError) as error:
        select_install_stack(workspace.root, requested_name, contents_names, Path("app.tar"))
    assert error.value.code == expected_code


def test_rollback_rejects_stack_that_is_not_installed(workspace):
    write_stacks({"prod": "app"})
    with pytest.raises(SealiftError) as error:
        select_rollback_stack(workspace.root, "edge")
    assert error.value.code == "stack-not-installed"
