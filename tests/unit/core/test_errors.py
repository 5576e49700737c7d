"""A hint that names a command selects the stack that the finding is about."""

import pytest

from sealift.core.errors import Finding, SealiftError, add_stack_option, bind_errors_to_stack, bind_to_stack


class FindingSubclass(Finding):
    """A finding whose class affects control flow, as in the health checks."""


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ("Run `pulumi up`.", "Run `pulumi up -s prod`."),
        ("Run `sealift lock`.", "Run `sealift lock -s prod`."),
        (
            "Run `pulumi config set sealift:adopt 1`, then `pulumi up --refresh`.",
            "Run `pulumi config set sealift:adopt 1 -s prod`, then `pulumi up --refresh -s prod`.",
        ),
        ("Run `pulumi config set --secret --path a`.", "Run `pulumi config set --secret --path a -s prod`."),
    ],
)
def test_add_stack_option_appends_the_stack_to_each_command(hint, expected):
    assert add_stack_option(hint, "prod") == expected


@pytest.mark.parametrize(
    "hint",
    [
        "Run `pulumi up -s mirror`.",
        "Run `pulumi up --stack=mirror`.",
        "Run `sealift init DIR`.",
        "Run `pulumi login URL`.",
        "See `sealift lock --help`.",
        "Read `kubectl logs pod`.",
        "Set `sealift:adopt`.",
    ],
)
def test_add_stack_option_keeps_commands_that_select_a_stack_or_accept_none(hint):
    assert add_stack_option(hint, "prod") == hint


def test_bind_to_stack_keeps_the_finding_class_and_code():
    findings = bind_to_stack([FindingSubclass("Pod a", "failed", "Run `pulumi up`.", code="pod-failed")], "prod")
    assert findings == [FindingSubclass("Pod a", "failed", "Run `pulumi up -s prod`.", code="pod-failed")]


def test_bind_errors_to_stack_prefers_the_innermost_stack():
    with pytest.raises(SealiftError) as raised, bind_errors_to_stack("prod"), bind_errors_to_stack("mirror"):
        raise SealiftError(
            "Pulumi.mirror.yaml", "url is missing", "Run `pulumi config set url A`.", code="missing-field"
        )
    assert str(raised.value).endswith("Fix: Run `pulumi config set url A -s mirror`.")
