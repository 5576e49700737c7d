"""Formatting of lists and durations."""

import pytest

from sealift.core.formatting import format_duration, format_truncated_list, truncate_list


@pytest.mark.parametrize(("entries", "expected"), [("", ""), ("ab", "a, b"), ("abc", "a, b and 1 more")])
def test_format_truncated_list_counts_the_omitted_entries(entries, expected):
    assert format_truncated_list(iter(entries), 2) == expected


def test_truncate_list_appends_the_count_as_an_entry():
    assert truncate_list("abcde", 2) == ["a", "b", "and 3 more"]


@pytest.mark.parametrize(("seconds", "expected"), [(0.4, "0 s"), (59.6, "1 min 0 s"), (3725, "1 h 2 min")])
def test_format_duration_uses_at_most_two_units(seconds, expected):
    assert format_duration(seconds) == expected
