"""Loads a stack from the working tree or the base revision, with placeholders for values that the files omit."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import SecretStr

from sealift.config.offline_settings import get_offline_settings
from sealift.config.paths import list_contents_names, list_stack_names
from sealift.config.stack_config import load_stack_config
from sealift.core.errors import SealiftError
from sealift.core.fields import iter_leaves
from sealift.project.stack import Stack
from sealift.review.checkout import BaseCheckout
from sealift.workloads.secret_references import SECRET_REFERENCE_PATTERN


def list_reviewable_names(root: Path) -> list[str]:
    """Return each stack, and each contents directory that no stack uses because its sites are kept elsewhere."""
    stack_names = list_stack_names(root)
    covered_names = set(stack_names)
    for name in stack_names:
        with suppress(SealiftError):  # The review of that stack reports the error.
            stack = Stack.load(root, name, needs_cluster=False)
            covered_names.update(directory.name for directory in stack.contents_directories)
    contents_names = [name for name in list_contents_names(root) if name not in covered_names]
    return [*stack_names, *contents_names]


def load_head_stack(root: Path, name: str) -> tuple[Stack | None, list[str]]:
    """Return the working tree's stack, if there is one, and the names of the secrets that its site must still set.

    A missing secret is an error only after Pulumi has created the stack. Until then no secret can be set.
    """
    if name in list_stack_names(root):
        stack = Stack.load(root, name, needs_cluster=False)
        if load_stack_config(root, name).is_initialized:
            return stack, []
        return _add_placeholder_secrets(stack), _find_missing_secrets(stack)
    if name in list_contents_names(root):
        return _add_placeholder_secrets(Stack.load_with_placeholder_site(root, name)), []
    return None, []


def load_base_stack(checkout: BaseCheckout, name: str) -> Stack | None:
    """Return the base revision's stack, if there is one. Its secrets may be missing or unencrypted."""
    root = checkout.project_directory
    if name in list_stack_names(root):
        stack_config = load_stack_config(root, name)
        settings = get_offline_settings(stack_config, needs_cluster=False)
        stack = Stack.from_document(root, name, stack_config.create_document(settings))
    elif name in list_contents_names(root):
        stack = Stack.load_with_placeholder_site(root, name)
    else:
        return None
    return _add_placeholder_secrets(replace(stack, path_resolver=checkout.resolve_site_path))


def _find_missing_secrets(stack: Stack) -> list[str]:
    """Return the names of the secrets that the manifests reference and `sealift:secrets` does not define."""
    if stack.site.mirror_only:
        return []
    referenced_names = set()
    for document in stack.documents:
        for _, value in iter_leaves(document.data):
            if isinstance(value, str):
                referenced_names.update(SECRET_REFERENCE_PATTERN.findall(value))
    return sorted(referenced_names - stack.site.secrets.keys())


def _add_placeholder_secrets(stack: Stack) -> Stack:
    """Each placeholder is unique, so that a reference to another secret shows as a change."""
    placeholders = {name: SecretStr(f"(unset secret {name})") for name in _find_missing_secrets(stack)}
    if not placeholders:
        return stack
    site = stack.site.model_copy(update={"secrets": stack.site.secrets | placeholders})
    return replace(stack, site=site)
