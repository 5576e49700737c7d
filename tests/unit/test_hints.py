"""No message advises a step that destroys data."""

import ast
import re

from sandbox import REPOSITORY_ROOT

DESTRUCTIVE_ADVICE = re.compile(
    r"(?:^|[.:] )(?:Uninstall|Delete|Destroy|Wipe) (?:it|th\w+|your)\b"
    r"|helm (?:uninstall|delete)|`rm -r|stack rm"
    r"|kubectl delete (?:-f|crd|customresourcedefinition|namespace|ns|pvc?|persistentvolume|secret|knative)"
)
ALLOWED_ADVICE = (
    # The operator then removes pods, but no CRD and so none of a user's objects. The hint says so.
    "1. Delete this resource, and wait until the old operator has removed its pods.",
    # The help text and the confirmation prompt of `sealift prune` are not hints.
    "Delete the mirrored images that nothing needs.",
    "Delete these images?",
)


def list_message_strings(source):
    """Return the string literals of `source`, without its docstrings."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return [constant.value for constant in constants if isinstance(constant.value, str)]


def test_pattern_matches_the_advice_to_uninstall_an_operator():
    assert DESTRUCTIVE_ADVICE.search("Uninstall that operator first.")


def test_no_hint_advises_destroying_data():
    advice = [
        f"{path.relative_to(REPOSITORY_ROOT)}: {text}"
        for package in ("sealift", "components")
        for path in (REPOSITORY_ROOT / package).rglob("*.py")
        for text in list_message_strings(path.read_text())
        if DESTRUCTIVE_ADVICE.search(text) and not any(allowed in text for allowed in ALLOWED_ADVICE)
    ]
    assert advice == []
