"""`.dockerignore` patterns match as they do in Docker."""

from pathlib import Path

import pytest

from sealift.bundle.dockerignore import DockerIgnore
from tests.support.bundle_projects import bundle_project_files, raises_error_code, write_build_context, write_contents


@pytest.mark.parametrize(
    ("rules", "path", "is_excluded"),
    [
        ("secret.txt", "secret.txt", True),
        ("secret.txt", "sub/secret.txt", False),
        ("secret.txt", "Secret.txt", False),
        ("secret.txt", "secretXtxt", False),
        ("/secret.txt", "secret.txt", True),
        ("./a/../secret.txt", "secret.txt", True),
        ("\ufeff  secret.txt \r\n", "secret.txt", True),
        ("#note", "#note", False),
        (" #note", "#note", True),
        ("data/", "data", True),
        ("data", "data/deep/file", True),
        ("data", "database", False),
        ("*.pem", "sub/a.pem", False),
        ("*/*.pem", "sub/a.pem", True),
        ("**/*.pem", "a.pem", True),
        ("**/*.pem", "x/y/a.pem", True),
        ("**.pem", "x/a.pem", True),
        ("**/key", "monkey", False),
        ("a/**/b", "a/b", True),
        ("a/**/b", "a/x/y/b/c", True),
        ("a/**", "a", False),
        ("a/**", "a/x/y", True),
        ("**", "x/y", True),
        ("a?c", "a/c", False),
        ("a?c", "abc", True),
        ("[a-c]x", "bx", True),
        ("[^a-c]x", "bx", False),
        ("[!a]x", "ax", True),
        ("[[&&]x", "&x", True),
        (r"a\*", "a*", True),
        (r"a\*", "ab", False),
        ("a+(b)|{c}$", "a+(b)|{c}$", True),
        (".", "file", False),
        ("/", "file", False),
        ("*.md\n!README.md", "README.md", False),
        ("!README.md\n*.md", "README.md", True),
        ("*\n! /src", "src/main.py", False),
        ("data\n!data/keep", "data/keep", False),
        ("*\n!src\nsrc/*.key", "src/a.key", True),
    ],
)
def test_dockerignore_matches_like_docker(rules, path, is_excluded):
    Path(".dockerignore").write_text(rules)
    assert DockerIgnore.load(Path("Dockerfile")).is_excluded(path) is is_excluded


@pytest.mark.parametrize("pattern", ["!", "!/", "[a", "[]", "[z-a]", "a\\"])
def test_bundle_rejects_malformed_pattern(pattern):
    write_contents({"example.com/app:1": [b"layer"]})
    write_build_context({".dockerignore": f"# comment\n{pattern}\n"})
    with raises_error_code("dockerignore-invalid") as raised:
        bundle_project_files()
    assert raised.value.findings[0].location.endswith("/.dockerignore:2")
