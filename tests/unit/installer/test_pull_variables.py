"""`sealift install` with the shell installer's PRIVATE_REGISTRY_PULL_* variables."""

from importlib import import_module

import pytest

from sealift.core.errors import SealiftError

PULL_VARIABLES = {"PULL_USERNAME": "puller", "PULL_PASSWORD": "pull-password"}
PULL_SETTINGS = {"registry.username": "puller", "registry.password": "pull-password"}


@pytest.fixture
def collect_settings(monkeypatch, tmp_path):
    """A function that runs the command with variables and options, and returns the settings that it would install."""

    def collect_settings(variables, *arguments):
        install_command = import_module("sealift.cli.install")
        requests = []
        monkeypatch.setattr(install_command, "install_stack", lambda request: requests.append(request) or 0)
        for suffix, value in variables.items():
            monkeypatch.setenv(f"PRIVATE_REGISTRY_{suffix}", value)
        install_command.install.main(["dev.tar", "--dir", str(tmp_path), *arguments], standalone_mode=False)
        return requests[0].provided_settings

    return collect_settings


def test_pull_variables_make_the_plain_variables_the_push_credentials(collect_settings):
    settings = collect_settings(PULL_VARIABLES | {"USERNAME": "pusher", "PASSWORD": "push-password"})
    assert settings == PULL_SETTINGS | {"registry.push.username": "pusher", "registry.push.password": "push-password"}


def test_pull_variables_alone_set_no_push_credentials(collect_settings):
    assert collect_settings(PULL_VARIABLES) == PULL_SETTINGS


@pytest.mark.parametrize(
    ("variables", "arguments", "expected_code"),
    [
        ({"PULL_USERNAME": "puller", "PASSWORD": "push-password"}, [], "incomplete-pull-credentials"),
        ({"PULL_PASSWORD": "pull-password"}, [], "incomplete-pull-credentials"),
        (PULL_VARIABLES, ["--username", "other"], "conflicting-pull-credentials"),
    ],
)
def test_install_rejects_ambiguous_pull_credentials(collect_settings, variables, arguments, expected_code):
    with pytest.raises(SealiftError) as error:
        collect_settings(variables, *arguments)
    assert error.value.code == expected_code
