"""Prints results as Markdown tables, one row at a time."""


def print_table_header(*titles: str) -> None:
    """Print the header of a table whose columns have `titles`."""
    print_table_row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def print_table_row(*cells: object) -> None:
    """Print one row, and flush it so that a long benchmark shows its progress."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
