"""The pins that are read without the YAML loader equal those of the `Lock` model."""

import subprocess
import sys
from dataclasses import fields, replace

import pytest

from sandbox import REPOSITORY_ROOT
from sealift import oci
from sealift.bundle import locked_pins
from sealift.bundle.locked_pins import parse_locked_pins
from sealift.core import yaml_loader
from sealift.core.errors import SealiftError
from sealift.lockfile.model import LOCK_FORMAT_VERSION, ImageUse, Lock, LockedImage

RELEASE_DIRECTORY = REPOSITORY_ROOT / "tests/formats/0.1.0"
RELEASED_LOCK_PATH = RELEASE_DIRECTORY / "project/stacks/dev/lock.yaml"
DIGESTS = [f"sha256:{digit * 64}" for digit in "12345"]
COMPLETE_PIN = oci.Pin(
    source="example.com/app:1",
    upstream=DIGESTS[0],
    digest=DIGESTS[1],
    platforms=("linux/amd64", "linux/arm64/v8"),
    blobs={DIGESTS[1]: 100, DIGESTS[2]: 0},
    attachments=(oci.Attachment(DIGESTS[2], DIGESTS[1], "signature.sig"), oci.Attachment(DIGESTS[3], DIGESTS[1])),
    children=(DIGESTS[3], DIGESTS[4]),
)

VERIFY_INDEX_SCRIPT = """
import sys
from pathlib import Path
from sealift.bundle.reader import Bundle
Bundle.open(Path(sys.argv[1])).verify_image_index()
print(*sys.modules)
"""


@pytest.fixture
def released_lock():
    return Lock.from_project(RELEASE_DIRECTORY / "project", "dev")


@pytest.fixture
def yaml_loader_disabled(monkeypatch):
    monkeypatch.setattr(locked_pins, "parse_documents", lambda *_: pytest.fail("the fast path rejected the lock"))


def encode_lock(base_lock, pins, **fields):
    uses = [ImageUse(step="workloads", via="contents", key="Deployment team/app: 'quoted' " + "long " * 60)]
    images = [LockedImage(pin=pin, uses=uses) for pin in pins]
    return base_lock.model_copy(update={"images": images, **fields}).to_yaml().encode()


def test_fast_path_reads_lock_of_release_0_1_0(released_lock, yaml_loader_disabled):
    assert parse_locked_pins(RELEASED_LOCK_PATH.read_bytes(), "lock.yaml") == list(released_lock.pins.values())


def test_complete_pin_sets_every_stored_field():
    assert [field.name for field in fields(COMPLETE_PIN) if not getattr(COMPLETE_PIN, field.name)] == ["warnings"]


@pytest.mark.parametrize("kit", [{}, {"linux/amd64": {"pip-25.0-py3-none-any.whl": DIGESTS[0]}}])
def test_fast_path_reads_every_field_of_each_pin(released_lock, yaml_loader_disabled, kit):
    pins = [
        COMPLETE_PIN,
        replace(COMPLETE_PIN, source=f"example.com:5000/artifact@{DIGESTS[0]}", platforms=(), attachments=()),
        replace(COMPLETE_PIN, source="example.com/app:2", children=()),
    ]
    assert parse_locked_pins(encode_lock(released_lock, pins, kit=kit), "lock.yaml") == pins


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        (b"\nimages:", b"\nImages:"),
        (b"\n", b"\r\n"),
        (b"tag: signature.sig", b"tag: 'signature.sig'"),
        (b"    attachments:\n", b"    # comment\n    attachments:\n"),
        (b"source: example.com/app:2", b'source: "example.com/app:2"'),
    ],
)
def test_reformatted_lock_has_the_same_pins(released_lock, old_text, new_text):
    pins = [COMPLETE_PIN, replace(COMPLETE_PIN, source="example.com/app:2")]
    content = encode_lock(released_lock, pins)
    assert old_text in content
    assert parse_locked_pins(content.replace(old_text, new_text), "lock.yaml") == pins


def test_lock_without_images_has_no_pins(released_lock):
    assert parse_locked_pins(encode_lock(released_lock, []), "lock.yaml") == []


def test_size_limit_is_at_least_that_of_yaml_loader():
    assert locked_pins.MAX_LOCK_BYTES >= yaml_loader.MAX_BYTES


def test_newer_lock_format_is_rejected():
    newer_version = LOCK_FORMAT_VERSION + 1
    content = RELEASED_LOCK_PATH.read_bytes().replace(b"\nversion: 1\n", f"\nversion: {newer_version}\n".encode())
    with pytest.raises(SealiftError, match=f"format {newer_version}"):
        parse_locked_pins(content, "lock.yaml")


@pytest.mark.parametrize("images", ["[{}]", "[{pin: {source: 1}}]", "5"])
def test_malformed_lock_is_rejected(images):
    with pytest.raises(SealiftError, match=r"lock\.yaml.*images"):
        parse_locked_pins(f"version: 1\nrequest: {{platforms: []}}\nimages: {images}\n".encode(), "lock.yaml")


def test_verifying_image_index_imports_no_heavy_library():
    command = [sys.executable, "-c", VERIFY_INDEX_SCRIPT, RELEASE_DIRECTORY / "dev.tar"]
    imported_modules = set(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())
    assert "sealift.bundle.locked_pins" in imported_modules
    assert imported_modules & {"pydantic", "cryptography", "yaml"} == set()
