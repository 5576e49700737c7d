"""Which files of a Docker build context a bundle includes, and which it rejects."""

from pathlib import Path

import pytest

from tests.support.bundle_projects import (
    BUILD_CONTEXT_DIRECTORY,
    bundle_project_files,
    list_locations,
    raises_error_code,
    read_members,
    run_sealift,
    write_build_context,
    write_contents,
)


@pytest.fixture(autouse=True)
def _project(_isolated_directory):
    write_contents({"example.com/app:1": [b"layer"]})


def test_bundle_omits_files_that_dockerignore_excludes():
    rules = "*\n!src\n**/*.key\n!data/*/keep\n"
    private_key = "-----BEGIN PRIVATE KEY-----\n"
    texts = {"token.txt": "1", "src/main.py": "", "src/tls.key": private_key, "data/a/keep": "", "data/a/dump": ""}
    write_build_context({".dockerignore": rules, **texts})
    Path(BUILD_CONTEXT_DIRECTORY, "venv").symlink_to("missing")
    assert set(bundle_project_files(BUILD_CONTEXT_DIRECTORY)) == {
        ".dockerignore",
        "Dockerfile",
        "src/main.py",
        "data/a/keep",
    }


def test_ignore_file_of_the_dockerfile_takes_precedence():
    write_build_context({".dockerignore": "a\n", "Dockerfile.dockerignore": "b\n*ignore\n", "a": "", "b": ""})
    assert set(bundle_project_files(BUILD_CONTEXT_DIRECTORY)) == {"Dockerfile.dockerignore", "Dockerfile", "a"}


def test_bundle_includes_build_context_and_docker_plugin_but_no_hidden_file(fake_releases):
    write_build_context({"main.py": "print()", ".env": "TOKEN=1"})
    run_sealift("bundle")
    member_names = list(read_members("prod.tar"))
    assert f"project/{BUILD_CONTEXT_DIRECTORY}/main.py" in member_names
    assert any(name.startswith("kit/pulumi-resource-docker-") for name in member_names)
    assert [name for name in member_names if ".env" in name] == []


def test_bundle_rejects_private_key_in_build_context():
    write_build_context({"deploy": "-----BEGIN OPENSSH PRIVATE KEY-----\n"})
    with raises_error_code("bundle-private-data") as raised:
        bundle_project_files()
    assert list_locations(raised.value) == [f"{BUILD_CONTEXT_DIRECTORY}/deploy"]


@pytest.mark.parametrize(
    ("target", "expected_code"),
    [
        ("token.txt", "build-context-link-to-excluded-file"),
        ("src", "build-context-link-to-directory"),
        ("../app.yaml", "build-context-link-outside"),
        ("missing", "dangling-link"),
    ],
)
def test_bundle_rejects_symbolic_link_that_it_cannot_store(target, expected_code):
    write_build_context({".dockerignore": "token.txt\n", "token.txt": "1", "src/main.py": ""})
    Path(BUILD_CONTEXT_DIRECTORY, "link").symlink_to(target)
    with raises_error_code(expected_code) as raised:
        bundle_project_files()
    assert list_locations(raised.value) == [f"{BUILD_CONTEXT_DIRECTORY}/link"]
