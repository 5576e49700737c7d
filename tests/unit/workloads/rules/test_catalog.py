"""The rule IDs and their documentation."""

import re

from sandbox import REPOSITORY_ROOT
from sealift.workloads.defaults import DEFAULTS_BY_KIND
from sealift.workloads.rules.catalog import COMMON_RULES, RULES_BY_KIND


def list_documented_ids(action_pattern):
    page = (REPOSITORY_ROOT / "docs" / "workloads.md").read_text()
    return set(re.findall(rf"^\| `([a-z-]+)` \|.*\| (?:{action_pattern})", page, re.MULTILINE))


def test_docs_have_a_row_for_exactly_the_rules():
    kind_rules = [*rules for rules in RULES_BY_KIND.values()]
    assert list_documented_ids("Refuses|Rejects") == {rule.id for rule in (*COMMON_RULES, *kind_rules)}


def test_docs_have_a_row_for_exactly_the_defaults():
    all_defaults = [*defaults for defaults in DEFAULTS_BY_KIND.values()]
    assert list_documented_ids("Fills in|Sets") == {default.id for default in all_defaults}
