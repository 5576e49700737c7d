"""The offline reader gives the settings that the real Pulumi CLI passes to the program. No cluster is needed."""

import json

import pytest

from sealift.config.offline_settings import get_offline_settings
from sealift.config.stack_config import load_stack_config

DUMP_SETTINGS_PROGRAM = """
import json, pathlib
from sealift.components.stack_settings import read_running_stack_settings
pathlib.Path("settings.json").write_text(json.dumps(read_running_stack_settings().settings))
"""
PROJECT_CONFIG = """
stackConfigDir: sites
config:
  sealift:registry: {value: {url: overridden.test, flatten: true}}
  sealift:registry.plainHttp: "true"
  sealift:registry.url: overridden.test
  sealift:ingress: {default: {domain: apps.test}}
  sealift:ingress.serviceType: NodePort
  sealift:timeouts["serving"]: "90"
  sealift:config:timeouts.operator: 0o100
  sealift:hub.clusterProfile.name: "007"
  sealift:workloads: [a]
  sealift:workloads[1]: b
  online: true
  adopt: overridden
  trustedKey: overridden
  other:bundle: ignored
"""
STACK_CONFIG = """
config:
  sealift:registry: {url: mirror.test, username: no, pushUrl: null}
  cluster: {context: on, kubeconfig: 1_000}
  sealift:config:contents: 010
  sealift:pullSecrets: '{"namespaces": ["a"]}'
  sealift:adopt: ""
  sealift:trustedKey:
"""


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def test_offline_settings_equal_those_of_the_program(create_project):
    project = create_project()
    (project.path / "__main__.py").write_text(DUMP_SETTINGS_PROGRAM)
    append_text(project.path / "Pulumi.yaml", PROJECT_CONFIG)
    project.run_pulumi("stack", "init", "dev")
    append_text(project.path / "sites/Pulumi.dev.yaml", STACK_CONFIG)
    project.run_pulumi("preview")

    program_settings = json.loads((project.path / "settings.json").read_text())
    assert program_settings["ingress"] == {"domain": "apps.test", "serviceType": "NodePort"}
    assert get_offline_settings(load_stack_config(project.path, "dev"), needs_cluster=True) == program_settings


@pytest.mark.parametrize("file_name", ["Pulumi.yaml", "other.yaml"])
def test_preview_rejects_a_plaintext_secret_outside_the_stack_file(create_project, file_name):
    project = create_project()
    site_path = project.configure_stack("dev", None, None, registry={"url": "mirror.test"}, mirrorOnly=["dev"])
    site_path.copy(project.path / "other.yaml")
    if file_name == "Pulumi.yaml":
        append_text(project.path / file_name, "config:\n  sealift:Secrets.db: hunter2\n")
    else:
        append_text(project.path / file_name, "  sealift:Secrets: {db: hunter2}\n")

    result = project.run_pulumi("preview", "--config-file", "other.yaml", check=False)
    assert result.returncode != 0
    assert "secret is not encrypted" in result.stdout
    assert "hunter2" not in result.stdout
