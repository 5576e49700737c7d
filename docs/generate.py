"""Writes the reference and the JSON Schema from the code. A test fails while either is stale."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from click.testing import CliRunner
from pydantic.fields import FieldInfo

from sealift.cli import sealift
from sealift.config import Contents, Site
from sealift.config.base_model import StrictModel
from sealift.project.scaffold import generate_contents_schema

ROOT = Path(__file__).parent.parent

VARIABLES = {
    "KNATIVE_VERSION": "`init`: the operator's version.",
    "PRIVATE_REGISTRY_URL": "`install`: the registry.",
    "PRIVATE_REGISTRY_USERNAME": "`install` and `status`: the pull login. `push`: the login to push with.",
    "PRIVATE_REGISTRY_PASSWORD": "Its password.",
    "PRIVATE_REGISTRY_PUSH_USERNAME": "`install`: the login to push with, if that is another.",
    "PRIVATE_REGISTRY_PUSH_PASSWORD": "Its password.",
    "OPERATOR_TIMEOUT": "`install`: sets `sealift:timeouts.operator`.",
    "SERVING_TIMEOUT": "`install`: sets `sealift:timeouts.serving`.",
    "SEALIFT_DIR": "`install`: the project's folder.",
    "SEALIFT_KEY_PASSWORD": "`bundle --sign`: the private key's password.",
    "SEALIFT_BUNDLE": "`pulumi up`: a bundle or a folder of them, in place of `sealift:bundle`.",
    "SEALIFT_FORCE_REMOVE": "`1` lets Pulumi remove Serving, Eventing or RCO although others' objects depend on it.",
}

PAGE = """\
# Reference

<!-- Written by `make reference`. -->

## Contents

`stacks/<name>/contents.yaml` says what to install. It travels in the bundle, and many stacks can share it. Editors
complete it from [contents.schema.json](../stacks/contents.schema.json), which `sealift init` writes too.

{contents}

## Site

`Pulumi.<stack>.yaml` says where to install. It holds every secret, and no bundle overwrites it. Set a key with
`pulumi config set --path sealift:registry.url HOST`, and add `--secret` for a password. Paths start at the project.

{site}

In both files, a key may be in any letter case, and a list of one entry may be written as that entry. An unknown key is
an error. A file may have up to 32 MiB, 100 levels of nesting and 2 million values once its aliases are expanded.

## Environment

| Variable | Meaning |
|---|---|
{variables}

## Commands

Each ends with status 0 only on success.

{commands}"""


def _models(annotation: Any, suffix: str = "") -> Iterator[tuple[str, type[StrictModel]]]:
    if isinstance(annotation, type) and issubclass(annotation, StrictModel):
        yield suffix, annotation
    for argument in get_args(annotation):
        yield from _models(argument, "[]" if get_origin(annotation) is list else suffix)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default_factory or field.default in (None, [], {}) else f"`{json.dumps(field.default)}`"


def _rows(model: type[StrictModel], prefix: str) -> Iterator[str]:
    for field in model.model_fields.values():
        yield f"| `{prefix}{field.alias}` | {_default(field)} | {field.description} |"
        for suffix, part in _models(field.annotation):
            yield from _rows(part, f"{prefix}{field.alias}{suffix}.")


def _table(model: type[StrictModel], prefix: str = "") -> str:
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *_rows(model, prefix)])


def _help(command: str) -> str:
    shown = CliRunner().invoke(sealift, [command, "--help"], prog_name="sealift", terminal_width=110)
    return f"### sealift {command}\n\n```text\n{shown.output}```\n"


def generate_files() -> dict[Path, str]:
    page = PAGE.format(
        contents=_table(Contents),
        site=_table(Site, "sealift:"),
        variables="\n".join(f"| `{name}` | {meaning} |" for name, meaning in VARIABLES.items()),
        commands="\n".join(map(_help, sealift.commands)),
    )
    return {ROOT / "docs/reference.md": page, ROOT / "stacks/contents.schema.json": generate_contents_schema()}


if __name__ == "__main__":
    for path, text in generate_files().items():
        path.write_text(text, encoding="utf-8")
