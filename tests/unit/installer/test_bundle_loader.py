from pathlib import Path

import pytest

from sealift.bundle.reader import Bundle
from sealift.core.errors import SealiftError
from sealift.installer.bundle_loader import read_project_files
from tests.support.bundle_projects import run_sealift, write_contents


def create_bundle_with_file(name):
    write_contents({"ghcr.io/example/app:1": [b"layer"]})
    run_sealift("bundle", "--no-kit")
    bundle = Bundle.open(Path("prod.tar"))
    bundle.manifest.files[f"project/{name}"] = bundle.manifest.files["project/__main__.py"]
    bundle.archive.files[f"project/{name}"] = bundle.archive.files["project/__main__.py"]
    return bundle


@pytest.mark.parametrize("name", ["helpers.py", "package/sub/module.py"])
def test_read_project_files_accepts_local_module(name):
    assert name in read_project_files(create_bundle_with_file(name))


@pytest.mark.parametrize("name", ["sealift/plan.py", "../helpers.py", ".venv/module.py", "passphrase"])
def test_read_project_files_rejects_file_outside_program_and_contents(name):
    bundle = create_bundle_with_file(name)
    with pytest.raises(SealiftError) as error:
        read_project_files(bundle)
    assert error.value.code == "forbidden-project-file"
    assert name in error.value.message
