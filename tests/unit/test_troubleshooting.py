"""The troubleshooting page quotes messages that the product really prints."""

import ast
import re

from sandbox import REPOSITORY_ROOT


def iter_string_literals(source):
    """Yield each string in `source`, with `...` for each replacement field of an f-string."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "..." for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_each_heading_is_part_of_a_message():
    source_files = [*REPOSITORY_ROOT.glob("sealift/**/*.py"), *REPOSITORY_ROOT.glob("components/*.py")]
    messages = "\n".join(literal for path in source_files for literal in iter_string_literals(path.read_text()))
    page = (REPOSITORY_ROOT / "docs/troubleshooting.md").read_text()
    headings = re.findall(r"(?m)^### `(.*)`$", page)
    assert len(headings) > 20
    assert [heading for heading in headings if heading not in messages] == []
