import pytest

from sealift.core.filesystem import write_file_atomically
from sealift.installer.installed_kit import link_missing_plugins, remove_other_kits


def get_plugin_path(workspace, version):
    return workspace.pulumi_home / f"plugins/resource-kubernetes-v{version}/program"


def link_plugin_for_state(workspace, required_version):
    for version in ("4.24.0", "4.25.0"):
        write_file_atomically(get_plugin_path(workspace, version), version.encode())
    link_missing_plugins(workspace, [{"type": "pulumi:providers:kubernetes", "inputs": {"version": required_version}}])
    return get_plugin_path(workspace, required_version)


@pytest.mark.parametrize(
    ("required_version", "expected_version"),
    [("3.30.0", "4.25.0"), ("4.9.0", "4.25.0"), ("4.24.0", "4.24.0"), ("4.34.0", "4.25.0")],
)
def test_newest_plugin_substitutes_for_missing_version(kit_workspace, required_version, expected_version):
    assert link_plugin_for_state(kit_workspace, required_version).read_text() == expected_version


def test_plugin_of_earlier_major_version_does_not_substitute(kit_workspace):
    assert not link_plugin_for_state(kit_workspace, "5.0.0").exists()


def test_remove_other_kits_keeps_running_kit(kit_workspace):
    for kit_id in ("1", "2"):
        (kit_workspace.kits_directory / kit_id).mkdir(parents=True)
    remove_other_kits(kit_workspace)
    assert [path.name for path in kit_workspace.kits_directory.iterdir()] == ["1"]
