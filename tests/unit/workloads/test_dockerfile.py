"""Images that are built from a Dockerfile."""

from sealift.workloads.dockerfile import ImageBuild, get_dockerfiles
from sealift.workloads.image_policy import ImagePolicy
from sealift.workloads.validation import validate_workloads
from tests.support.workload_samples import (
    INTERNAL_CONTENTS,
    build_environment,
    format_knative_service,
    format_runtime_component,
    index_by_name,
    load_manifest_text,
    render_documents,
    validate_manifest_text,
)


def load_with_dockerfile(project_root, dockerfile_text):
    """Load two workloads that reference one Dockerfile, whose build context contains an invalid JSON file."""
    context_directory = project_root / "workloads" / "api"
    context_directory.mkdir(parents=True)
    (context_directory / "Dockerfile").write_bytes(dockerfile_text.encode())
    (context_directory / "tsconfig.json").write_text("{ // not a manifest\n}")
    text = format_runtime_component(image="./api/Dockerfile") + format_knative_service(image="./api/Dockerfile")
    return load_manifest_text(project_root, text)


def test_get_dockerfiles_returns_the_text_by_project_path(tmp_path):
    component, _ = load_with_dockerfile(tmp_path, "FROM scratch\n")
    assert get_dockerfiles(component) == {"workloads/api/Dockerfile": "FROM scratch\n"}


def test_shared_dockerfile_is_built_once_from_the_mirrored_base_image(tmp_path):
    dockerfile_text = "ARG BASE=python:3.12\r\nFROM ${BASE} AS Deps\r\nFROM scratch\r\nCOPY --from=deps / /\r\n"
    documents = load_with_dockerfile(tmp_path, dockerfile_text)
    environment = build_environment(contents={"images": ["docker.io/library/python:3.12"]})
    assert validate_workloads(documents, environment) == []
    assert not ImagePolicy(environment.contents).is_external("./app/Dockerfile")

    rendered = render_documents(documents, environment)

    expected_build = ImageBuild("workloads/api/Dockerfile", {"BASE": "mirror.test/python:3.12"}, "linux/amd64")
    assert rendered.builds == [expected_build]
    assert index_by_name(rendered)["RuntimeComponent/web"]["spec"]["applicationImage"] == expected_build.placeholder


def test_build_that_would_pull_from_the_internet_is_rejected(tmp_path):
    dockerfile_text = "ARG A=golang\nFROM $A\nFROM harbor.test/base\nCOPY \\\n --from=alpine /a /a\n"
    documents = load_with_dockerfile(tmp_path, dockerfile_text)
    findings = validate_workloads(documents, build_environment(contents={**INTERNAL_CONTENTS, "images": ["alpine"]}))
    assert [(finding.location, finding.code) for finding in findings] == [
        ("workloads/api/Dockerfile:2", "unmirrored-base-image"),
        ("workloads/api/Dockerfile:4", "hard-coded-base-image"),
    ]
    assert "golang" in findings[0].message
    assert "alpine" in findings[1].message


def test_missing_dockerfile_is_rejected_with_its_project_path(tmp_path):
    (finding,) = validate_manifest_text(tmp_path, format_runtime_component(image="../api/Dockerfile"))
    assert finding.code == "missing-dockerfile"
    assert finding.message.endswith(" api/Dockerfile")
