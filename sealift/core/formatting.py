"""Formatting of sizes, durations, counts, lists and suggestions for messages."""

import difflib
from collections.abc import Iterable

_SIZE_UNITS = (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3))


def suggest_closest_match(value: str, candidates: Iterable[str]) -> str:
    """Return a hint that names the candidate closest to `value`, or lists all `candidates` if none is close."""
    sorted_candidates = sorted(candidates)
    if matches := difflib.get_close_matches(value, sorted_candidates, n=1):
        return f"Did you mean {matches[0]}?"
    return f"Use one of: {', '.join(sorted_candidates)}."


def sanitize_text(text: object, limit: int = 200) -> str:
    """Return the first `limit` characters of untrusted `text`, with a space for each unprintable character."""
    characters = (character if character.isprintable() else " " for character in str(text)[:limit])
    return "".join(characters).strip()


def format_size(byte_count: float) -> str:
    """Format `byte_count` in decimal units, such as `1.5 MB`."""
    for unit, scale in _SIZE_UNITS:
        if byte_count >= scale:
            return f"{byte_count / scale:.1f} {unit}"
    return f"{byte_count:.0f} B"


def format_duration(seconds: float) -> str:
    """Format `seconds` in at most two units, such as `2 min 5 s`."""
    total_minutes, remaining_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(total_minutes, 60)
    if hours > 0:
        return f"{hours} h {minutes} min"
    if total_minutes:
        return f"{total_minutes} min {remaining_seconds} s"
    return f"{remaining_seconds} s"


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, with a plural `s` unless `count` is 1."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def truncate_list(entries: Iterable[str], max_count: int) -> list[str]:
    """Return the first `max_count` of `entries`, followed by the entry `and N more` if any are omitted."""
    all_entries = list(entries)
    omitted_count = len(all_entries) - max_count
    if omitted_count <= 0:
        return all_entries
    return [*all_entries[:max_count], f"and {omitted_count} more"]


def format_truncated_list(entries: Iterable[str], max_count: int, *, separator: str = ", ") -> str:
    """Join the first `max_count` of `entries` and count the rest: `a, b and 3 more`."""
    shown_entries = truncate_list(entries, max_count)
    joined_entries = separator.join(shown_entries[:max_count])
    return " ".join([joined_entries, *shown_entries[max_count:]])
