"""How `install --overlays` is stored. A mock records the Pulumi command."""

import json
from pathlib import Path
from unittest.mock import Mock

from sealift.installer.pulumi_cli import PulumiCli
from sealift.installer.site_settings import SavedSettings, write_settings


def write_overlays(workspace, option_value):
    Path("Pulumi.prod.yaml").write_text("config:\n  sealift:overlays: [base, old, gpu]\n")
    pulumi = Mock(spec=PulumiCli)
    write_settings(pulumi, SavedSettings.load(workspace.root, "prod"), {"overlays": option_value})
    return pulumi.run_captured


def test_option_replaces_saved_list(workspace):
    *arguments, value = write_overlays(workspace, "base, 2024").call_args.args
    assert arguments == ["config", "set-all", "--stack", "prod", "--json"]
    assert json.loads(json.loads(value)["sealift:overlays"]["value"]) == ["base", "2024"]


def test_unchanged_list_is_not_written(workspace):
    write_overlays(workspace, "base,old,gpu").assert_not_called()
