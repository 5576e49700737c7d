"""A stack's config is read from the files that Pulumi reads, and by Pulumi's rules."""

import json

import pytest
import yaml
from click.testing import CliRunner

from sealift.cli.status import status
from sealift.config.paths import list_stack_names, locate_site_file
from sealift.config.stack_config import load_stack_config, reject_plaintext_project_secrets
from sealift.core.errors import SealiftError
from sealift.project.stack import Stack
from tests.support.fake_release import SITE

ENCRYPTED = {"secure": "v1:Y2lwaGVydGV4dA=="}


def write_project_file(project, name="shop", **fields):
    (project.root / "Pulumi.yaml").write_text(yaml.safe_dump({"name": name, "runtime": "python", **fields}))


def write_stack_file(project, config, **fields):
    site = {f"sealift:{key}": value for key, value in SITE.items()}
    (project.root / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": site | config, **fields}))


@pytest.fixture
def project(fake_project):
    return fake_project.write_project()


@pytest.mark.parametrize(
    ("project_name", "config"),
    [
        ("shop", {"sealift:ingress": {"value": {"domain": "apps.test"}}}),
        ("shop", {"sealift:ingress.domain": "apps.test"}),
        ("shop", {'sealift:ingress["domain"]': {"value": "apps.test"}}),
        ("shop", {"sealift:config:ingress.domain": "apps.test"}),
        ("shop", {"sealift:ingress": '{"domain": "apps.test"}'}),
        ("sealift", {"ingress": {"default": {"domain": "apps.test"}}}),
    ],
)
def test_project_config_supplies_a_key_that_the_stack_omits(project, project_name, config):
    write_project_file(project, project_name, config=config)
    assert Stack.load(project.root, "dev").site.ingress.domain == "apps.test"


def test_key_without_namespace_belongs_to_the_project(project):
    write_project_file(project, "shop", config={"ingress.domain": "apps.test"})
    assert Stack.load(project.root, "dev").site.ingress.domain is None


def test_stack_mapping_overrides_the_whole_project_mapping(project):
    write_project_file(project, config={"sealift:registry": {"value": {"flatten": True}}})
    assert Stack.load(project.root, "dev").site.registry.flatten is False


def test_project_path_key_adds_to_the_stack_mapping(project):
    write_project_file(project, config={"sealift:registry.flatten": True, "sealift:registry.url": "other.test"})
    registry = Stack.load(project.root, "dev").site.registry
    assert registry.url == "mirror.test/k"
    assert registry.flatten is True


def test_error_names_the_file_that_contains_the_setting(project):
    write_project_file(project, config={"sealift:timeouts": {"value": {"serving": "soon"}}})
    with pytest.raises(SealiftError) as caught:
        Stack.load(project.root, "dev")
    (finding,) = caught.value.findings
    assert finding.location == "Pulumi.yaml:4: config.sealift:timeouts.value.serving"
    assert "'soon'" in finding.message


@pytest.mark.parametrize(
    ("config", "code", "expected_text"),
    [
        ({"sealift:ingress": {"domain": "apps.test"}}, "mapping-read-as-declaration", "`value:`"),
        ({"sealift:ingress..domain": "apps.test"}, "invalid-config-path", "'ingress..domain'"),
        ({"sealift:registry.url.host": "a"}, "config-path-conflict", "'host'"),
    ],
)
def test_project_config_that_pulumi_rejects_is_rejected(project, config, code, expected_text):
    write_project_file(project, config=config)
    with pytest.raises(SealiftError) as caught:
        Stack.load(project.root, "dev")
    assert caught.value.code == code
    assert expected_text in str(caught.value)


@pytest.mark.parametrize("context", ["no", "on", "y", "12:30"])
def test_yaml_1_1_keywords_are_strings(project, context):
    text = f"config:\n  sealift:registry: {{url: mirror.test}}\n  sealift:cluster:\n    context: {context}\n"
    (project.root / "Pulumi.dev.yaml").write_text(text)
    assert Stack.load(project.root, "dev").site.cluster.context == context


@pytest.mark.parametrize("fields", [{"stackConfigDir": "sites"}, {"stackConfigDir": "/sites/"}, {"config": "sites"}])
def test_stack_file_is_read_from_the_config_directory(project, fields):
    write_project_file(project, **fields)
    (project.root / "sites").mkdir()
    (project.root / "Pulumi.dev.yaml").rename(project.root / "sites/Pulumi.dev.yaml")
    (project.root / "Pulumi.ignored.yaml").touch()
    assert list_stack_names(project.root) == ["dev"]
    assert Stack.load(project.root, "dev").format_location("registry").startswith("sites/Pulumi.dev.yaml:")


@pytest.mark.parametrize("extension", ["yml", "json"])
def test_stack_file_has_the_extension_of_the_project_file(tmp_path, extension):
    (tmp_path / f"Pulumi.{extension}").write_text(json.dumps({"name": "shop", "runtime": "python"}))
    assert locate_site_file(tmp_path, "prod.eu") == f"Pulumi.prod.eu.{extension}"


PLAINTEXT_SECRETS = [
    {"sealift:Secrets": {"db": "hunter2"}},
    {"sealift:SE_CRETS": {"db": "hunter2"}},
    {"sealift:config:secrets": {"db": "hunter2"}},
    {"secrets": {"db": "hunter2"}},
    {"sealift:secrets": '{"db": "hunter2"}'},
    {"sealift:secrets": '{"secure": "hunter2"}'},
    {"sealift:secrets": {"secure": "hunter2", "db": ENCRYPTED}},
    {"sealift:registry": {"url": "mirror.test", "username": "a", "Pass-Word": "hunter2"}},
    {"sealift:registry": {"url": "mirror.test", "push": {"username": "a", "pass_word": "hunter2"}}},
    {"sealift:registry": '{"url": "mirror.test", "username": "a", "password": "hunter2"}'},
]


@pytest.mark.parametrize("config", PLAINTEXT_SECRETS)
@pytest.mark.parametrize("decrypted_config", [None, SITE], ids=["offline", "program"])
def test_plaintext_secret_in_the_stack_file_is_rejected(project, config, decrypted_config):
    write_project_file(project, "sealift")
    write_stack_file(project, config)
    with pytest.raises(SealiftError) as caught:
        Stack.load(project.root, "dev", decrypted_config)
    assert caught.value.code == "plaintext-secret"
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "config",
    [
        {"sealift:Secrets": {"value": {"db": "hunter2"}}},
        {"sealift:secrets.db": "hunter2"},
        {"secrets": {"default": {"db": "hunter2"}}},
        {"sealift:registry.password": "hunter2"},
    ],
)
@pytest.mark.parametrize("read_project", [reject_plaintext_project_secrets, lambda root: Stack.load(root, "dev")])
def test_plaintext_secret_in_the_project_file_is_rejected(project, config, read_project):
    write_project_file(project, "sealift", config=config)
    with pytest.raises(SealiftError) as caught:
        read_project(project.root)
    assert caught.value.code == "plaintext-secret"
    assert caught.value.findings[0].location.startswith("Pulumi.yaml:")
    assert "hunter2" not in str(caught.value)


def test_secret_that_pulumi_does_not_treat_as_secret_is_rejected(project):
    config = {"registry": {"url": "mirror.test"}, "cluster": {"context": "dev"}, "Secrets": {"db": "hunter2"}}
    assert Stack.load(project.root, "dev", config, secret_keys=["sealift:Secrets"]).site.secrets.keys() == {"db"}
    with pytest.raises(SealiftError) as caught:
        Stack.load(project.root, "dev", config, secret_keys=[])
    assert caught.value.code == "plaintext-secret"
    assert caught.value.findings[0].location.endswith("sealift:Secrets.db")


@pytest.mark.parametrize(
    "environment", [["shop/prod"], {"imports": ["shop/prod"]}, {"values": {"pulumiConfig": {"sealift:online": True}}}]
)
def test_status_reports_an_esc_environment(project, monkeypatch, environment):
    write_stack_file(project, {}, environment=environment)
    monkeypatch.chdir(project.root)
    with pytest.raises(SealiftError, match=r"^Pulumi.dev.yaml:\d+: environment: ") as caught:
        CliRunner().invoke(status, catch_exceptions=False)
    assert caught.value.code == "esc-environment-unreadable"


def test_environment_without_config_is_accepted(project):
    write_stack_file(project, {}, environment={"values": {"environmentVariables": {"A": "b"}}})
    assert Stack.load(project.root, "dev").site.cluster.context == "dev"


def test_program_accepts_an_esc_environment(project):
    write_stack_file(project, {}, environment=["shop/prod"])
    config = {"registry": {"url": "esc.test"}, "cluster": {"context": "dev"}}
    assert Stack.load(project.root, "dev", config).site.registry.url == "esc.test"


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"sealift:registry": ENCRYPTED}, "sealift:registry"),
        ({"sealift:registry": {"url": ENCRYPTED}}, "sealift:registry.url"),
        ({"sealift:secrets": ENCRYPTED}, "sealift:secrets"),
        ({"sealift:contents": ENCRYPTED}, "sealift:contents"),
        ({"sealift:workloads": [ENCRYPTED]}, "sealift:workloads[0]"),
        ({"sealift:cluster": {"context": ENCRYPTED}}, "sealift:cluster.context"),
    ],
)
def test_encrypted_value_that_is_needed_is_reported(project, config, key):
    write_stack_file(project, config)
    with pytest.raises(SealiftError) as caught:
        Stack.load(project.root, "dev")
    (finding,) = caught.value.findings
    assert finding.code == "required-value-encrypted"
    assert finding.message.startswith(f"{key} ")


def test_encrypted_value_that_is_not_needed_is_accepted(project):
    config = {
        "sealift:registry": SITE["registry"] | {"username": ENCRYPTED},
        "sealift:cluster": {"context": ENCRYPTED},
        "sealift:timeouts": {"serving": ENCRYPTED},
    }
    write_stack_file(project, config)
    site = Stack.load(project.root, "dev", needs_cluster=False).site
    assert site.registry.username.startswith("(encrypted value ")


def test_has_settings_ignores_the_project_config(project):
    write_project_file(project, config={"sealift:online": True})
    stack_config = load_stack_config(project.root, "new")
    assert stack_config.values == {"sealift:online": True}
    assert not stack_config.has_settings
