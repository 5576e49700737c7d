"""The wheel that the kit builds from the installed sealift package."""

import base64
import csv
import email
import hashlib
import io
import tomllib
import zipfile

import pytest

from sandbox import REPOSITORY_ROOT
from sealift.kit.sealift_wheel import build_sealift_wheel


@pytest.fixture(scope="module")
def wheel():
    _, content = build_sealift_wheel()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        yield archive


def read_dist_info_file(wheel, file_name):
    (member_name,) = (name for name in wheel.namelist() if name.endswith(f".dist-info/{file_name}"))
    return wheel.read(member_name).decode()


def test_wheel_contains_linked_package_and_data_files(wheel):
    expected_names = {"sealift/components/__init__.py", "sealift/bundle/install.sh", "sealift/cli/install.py"}
    assert expected_names <= set(wheel.namelist())


def test_wheel_contains_nothing_specific_to_this_host(wheel):
    assert {member.date_time for member in wheel.infolist()} == {(1980, 1, 1, 0, 0, 0)}
    assert [name for name in wheel.namelist() if "__pycache__" in name or name.endswith("direct_url.json")] == []


def test_wheel_requires_the_python_of_pyproject(wheel):
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    metadata = email.message_from_string(read_dist_info_file(wheel, "METADATA"))
    assert metadata["Requires-Python"] == project["requires-python"]


def test_record_has_hash_and_size_of_every_other_member(wheel):
    *file_rows, record_row = csv.reader(read_dist_info_file(wheel, "RECORD").splitlines())
    assert [row[0] for row in (*file_rows, record_row)] == wheel.namelist()
    for name, recorded_hash, recorded_size in file_rows:
        content = wheel.read(name)
        assert base64.urlsafe_b64decode(recorded_hash.removeprefix("sha256=") + "=") == hashlib.sha256(content).digest()
        assert int(recorded_size) == len(content)
