"""The manual's examples, links and generated pages match the code."""

import re
import shlex

import jsonschema
import pytest
import yaml

from docs.generate import VARIABLES, generate_files
from sandbox import REPOSITORY_ROOT
from sealift.cli import sealift
from sealift.config import Contents, Site
from sealift.core.document import Document
from sealift.core.fields import merge_mappings
from sealift.project.scaffold import generate_contents_schema
from tests.support.manual import PAGES, list_code_blocks

MINIMAL_SITE = {"registry": {"url": "registry.example.com"}, "cluster": {"context": "any"}}


def load_yaml_examples(file_pattern):
    """Return the YAML examples whose first line is a comment that matches `file_pattern`."""
    examples = [yaml.safe_load(block) for block in list_code_blocks("yaml") if re.match(rf"# \S*{file_pattern}", block)]
    assert examples
    return examples


def test_generated_files_are_current():
    stale = [path.name for path, text in generate_files().items() if path.read_text() != text]
    assert not stale, "run `make reference`"


def test_reference_lists_every_environment_variable():
    source = "".join(path.read_text() for path in REPOSITORY_ROOT.glob("sealift/**/*.py"))
    assert set(re.findall(r'"((?:SEALIFT|PRIVATE_REGISTRY)_[A-Z_]+[A-Z])"', source)) <= VARIABLES.keys()


def test_example_contents_match_the_model_and_the_json_schema():
    shorthands = {"platforms": "all", "knative": False, "runtimeComponents": None, "images": "busybox"}
    example_contents = [yaml.safe_load(path.read_text()) for path in REPOSITORY_ROOT.glob("stacks/**/contents.yaml")]
    for data in [*load_yaml_examples(r"contents\.yaml"), *example_contents, shorthands]:
        Contents.from_document(Document("example", data))
        jsonschema.validate(data, yaml.safe_load(generate_contents_schema()))


@pytest.mark.parametrize("data", [{"knative": {"version": 1.2}}, {"knativ": {}}, {"images": [{"name": "a"}]}])
def test_json_schema_rejects_invalid_contents(data):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, yaml.safe_load(generate_contents_schema()))


def test_example_sites_match_the_model():
    for data in load_yaml_examples(r"Pulumi\.[\w-]+\.yaml"):
        text = re.sub(r"\{secure: .*?\}", "masked", yaml.safe_dump(data["config"], default_flow_style=True, width=1e9))
        settings = {key.removeprefix("sealift:"): value for key, value in yaml.safe_load(text).items()}
        Site.from_document(
            Document("example", settings if "mirrorOnly" in settings else merge_mappings(MINIMAL_SITE, settings))
        )


def test_documented_commands_use_existing_options():
    commands = sealift.commands
    text = "".join(page.read_text() for page in PAGES)
    lines = [*re.findall(r"(?:`|Example: )sealift ([^`\n]+)", text)]
    lines += re.findall(r"(?m)(?:^|&& )sealift (.+)", "".join(list_code_blocks("sh")))
    assert len(lines) > 30
    for line in lines:
        name, *arguments = shlex.split(re.split(r"&&|[#>|]|\\$", line)[0])
        if not name.startswith("-"):
            valid_options = {"--help", *(option for parameter in commands[name].params for option in parameter.opts)}
            assert {
                argument.partition("=")[0] for argument in arguments if argument.startswith("-")
            } <= valid_options, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
