"""Extraction of the images that a Dockerfile pulls."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_INSTRUCTION = re.compile(r"^[ \t]*(ARG|FROM|COPY)[ \t]+((?:.*\\\n)*.*)", re.IGNORECASE | re.MULTILINE)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


class BaseImage(NamedTuple):
    """An image in `FROM` or `COPY --from`. `argument_name` is set if the whole reference is one build argument."""

    line_number: int
    argument_name: str | None
    image: str


def find_base_images(dockerfile_text: str) -> Iterator[BaseImage]:
    """Yield each image that the Dockerfile pulls, with the default value of each `ARG` substituted."""
    argument_defaults: dict[str, str] = {}
    stage_names = {"scratch"}
    for match in _INSTRUCTION.finditer(dockerfile_text):
        instruction = match[1].upper()
        tokens = match[2].replace("\\\n", " ").split()
        if instruction == "ARG":
            for token in tokens:
                name, _, default = token.partition("=")
                argument_defaults.setdefault(name, default.strip("\"'"))
            continue

        if instruction == "FROM":  # FROM [--option...] IMAGE [AS STAGE]
            operands = [token for token in tokens if not token.startswith("--")]
            sources = operands[:1]
            new_stage_names = operands[2:3]
        else:
            sources = [token.removeprefix("--from=") for token in tokens if token.startswith("--from=")]
            new_stage_names = []

        for source in sources:
            image = _expand_variables(source, argument_defaults)
            is_stage = image.lower() in stage_names or image.isdigit()
            if not is_stage:
                line_number = dockerfile_text.count("\n", 0, match.start()) + 1
                variable = _VARIABLE.fullmatch(source)
                yield BaseImage(line_number, variable[1] if variable else None, image)
        stage_names.update(name.lower() for name in new_stage_names)


def _expand_variables(text: str, values: Mapping[str, str]) -> str:
    """Replace each variable in `text` that has a non-empty value in `values`."""
    return _VARIABLE.sub(lambda variable: values.get(variable[1]) or variable[0], text)
