"""Commands that do no work import no heavy library."""

import subprocess
import sys

import pytest

HEAVY_MODULES = {"pulumi", "pydantic", "urllib3", "kubernetes", "yaml", "cryptography"}


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "sealift", *arguments]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in import_log.splitlines()}


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_option_imports_no_heavy_library(option):
    imported_modules = list_imported_modules(option)
    assert "click" in imported_modules
    assert imported_modules & HEAVY_MODULES == set()


def test_help_does_not_read_package_metadata():
    assert "importlib.metadata" not in list_imported_modules("--help")
