"""The engine's command line, parsed into an `Operation`."""

import shlex

import pytest

from sealift.components.operation import Operation, parse_operation

URN = "urn:pulumi:prod::sealift::sealift:index:Workloads$kubernetes:apps/v1:Deployment::team/api"


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("", Operation()),
        ("up --yes --refresh --run-program", Operation(refreshes_state=True)),
        ("up -yr", Operation(refreshes_state=True)),
        ("up --continue-on-error", Operation(continues_on_error=True)),
        ("up --replace a", Operation()),
        ("-s destroy -C refresh up", Operation()),
        ("up -m --target --message destroy -r=false", Operation()),
        ("destroy --run-program", Operation(is_update=False)),
        ("--color never --stack up down", Operation(is_update=False)),
        ("--non-interactive refresh --run-program", Operation(is_update=False, refreshes_state=True)),
        ("up --target a --target=b,c -t d -te -t=f -yt g", Operation(targets=("a", "b,c", "d", "e", "f", "g"))),
        ("update --target-replace a", Operation(targets=("a",))),
        ("up -t a --target-dependents", Operation(targets=("a",), selects_dependents=True)),
        ("up -t a --target-dependents=false", Operation(targets=("a",))),
        ("up -t a --exclude-dependents", Operation(targets=("a",))),
        ("preview -x a --exclude b --exclude-dependents", Operation(excludes=("a", "b"), selects_dependents=True)),
    ],
)
def test_parse_operation_reads_the_command_line(command_line, expected):
    assert parse_operation(shlex.split(command_line), {}) == expected


@pytest.mark.parametrize(("arguments", "expected"), [(["up"], True), (["up", "--refresh=false"], False)])
def test_refresh_option_overrides_the_project_default(arguments, expected):
    assert parse_operation(arguments, {}, refreshes_by_default=True).refreshes_state == expected


def test_parse_operation_adds_options_from_the_environment():
    environment = {"PULUMI_OPTION_TARGET": 'a,"b,c"', "PULUMI_OPTION_TARGET_DEPENDENTS": "1"}
    expected = Operation(targets=("a", "b,c", "d"), selects_dependents=True)
    assert parse_operation(["up", "-t", "d"], environment) == expected


@pytest.mark.parametrize(
    ("pattern", "is_match"),
    [
        (URN, True),
        (URN[:-1], False),
        ("**::team/*", True),
        ("*::team/api", False),
        ("**Workloads$**", True),
        ("**team.api", False),
    ],
)
def test_selects_urn_matches_globs_as_the_engine_does(pattern, is_match):
    assert Operation(targets=(pattern,)).selects_urn(URN) == is_match
