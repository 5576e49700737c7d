"""A bundle includes the local modules that `__main__.py` imports."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.bundle_projects import (
    bundle_project_files,
    list_locations,
    raises_error_code,
    run_sealift,
    write_contents,
    write_files,
)


@pytest.fixture(autouse=True)
def _project(_isolated_directory):
    write_contents({"example.com/app:1": [b"layer"]})


def test_bundled_program_runs_with_only_its_imported_modules(tmp_path):
    imported_modules = {
        "__main__.py": "import importlib, json, helper\nfrom team.steps import run\nimportlib.import_module('late')\n",
        "helper.py": "def load():\n    from shared import values\nload()\n",
        "late.py": "print('imported')\n",
        "shared/values.py": "",
        "team/__init__.py": "",
        "team/steps.py": "from . import names\nfrom .deep.leaf import run\n",
        "team/names.py": "",
        "team/plugin.py": "import helper\n",
        "team/deep/__init__.py": "",
        "team/deep/leaf.py": "from ..names import *\nrun = None\n",
    }
    write_files({**imported_modules, "unused.py": "", "shared/unused.py": "", "team/token.txt": ""})
    bundled_modules = {
        name: content.decode() for name, content in bundle_project_files().items() if not name.endswith(".yaml")
    }
    assert bundled_modules == imported_modules
    write_files(bundled_modules, tmp_path / "installed")
    result = subprocess.run([sys.executable, "."], cwd=tmp_path / "installed", capture_output=True, text=True)
    assert result.stdout == "imported\n", result.stderr


def test_bundle_omits_a_checkout_of_sealift():
    write_files({"__main__.py": "from sealift import components\n", "sealift/__init__.py": ""})
    assert "sealift/__init__.py" not in bundle_project_files()


def test_bundle_rejects_dangling_link_to_imported_package():
    write_files({"__main__.py": "import shared\n"})
    Path("shared").symlink_to("../missing")
    with raises_error_code("dangling-link") as raised:
        bundle_project_files()
    assert list_locations(raised.value) == ["shared"]


@pytest.mark.parametrize(
    ("source", "expected_code", "expected_location"),
    [
        ("\ndef (", "program-syntax-error", "helper.py:2"),
        ("'''\n-----BEGIN PRIVATE KEY-----\n'''", "bundle-private-data", "helper.py"),
    ],
)
def test_bundle_rejects_invalid_or_private_module(source, expected_code, expected_location):
    write_files({"__main__.py": "import helper\n", "helper.py": source})
    with raises_error_code(expected_code) as raised:
        bundle_project_files()
    assert list_locations(raised.value) == [expected_location]


def test_bundle_rejects_import_that_kit_does_not_provide(fake_releases):
    satisfiable_imports = "import grpc, os, sealift\ntry:\n    import optional\nexcept ImportError:\n    pass\n"
    write_files({"__main__.py": satisfiable_imports})
    run_sealift("bundle")
    write_files({"__main__.py": f"import pulumi_aws\n{satisfiable_imports}"})
    with raises_error_code("import-not-in-kit") as raised:
        run_sealift("bundle")
    assert list_locations(raised.value) == ["__main__.py:1"]
    assert "pulumi_aws" in raised.value.message
