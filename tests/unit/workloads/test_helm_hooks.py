"""Helm hooks in the output of `helm template`."""

import pytest

from tests.support.workload_samples import format_manifest, load_manifest_text


def format_hook(events):
    return format_manifest("v1", "ConfigMap", "hook", metadata=f"annotations: {{helm.sh/hook: '{events}'}}")


@pytest.mark.parametrize(
    "events",
    ["pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "Test, PRE-DELETE,"],
)
def test_loader_skips_delete_rollback_and_test_hooks(tmp_path, events):
    assert load_manifest_text(tmp_path, format_hook(events)) == []


@pytest.mark.parametrize("events", ["pre-install", "post-upgrade", "pre-install,pre-rollback", "crd-install"])
def test_loader_keeps_install_and_upgrade_hooks(tmp_path, events):
    (document,) = load_manifest_text(tmp_path, format_hook(events))
    assert document.data["metadata"]["name"] == "hook"


def test_loader_skips_a_hook_without_a_name(tmp_path):
    text = format_hook("test").replace("name: hook", "generateName: hook-")
    assert load_manifest_text(tmp_path, text) == []
