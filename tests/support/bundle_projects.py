"""A project whose images are in a local OCI layout, and a fake for the kit's downloads, so that no server is needed."""

import hashlib
import json
import random
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from sealift.bundle.sidecar_files import CHECKSUMS_SUFFIX, SBOM_SUFFIX, SIGNATURE_SUFFIX
from sealift.cli import sealift
from sealift.config.contents import Sources
from sealift.core.errors import SealiftError
from sealift.kit import assets, builder
from tests.support.images import build_image, build_tar, write_layout

EC_KEY_OPTIONS = ("EC", "-pkeyopt", "ec_paramgen_curve:P-256")
WORKLOADS_DIRECTORY = "stacks/prod/workloads"
BUILD_CONTEXT_DIRECTORY = f"{WORKLOADS_DIRECTORY}/app"
POD_TEMPLATE = """apiVersion: v1
kind: Pod
metadata: {name: app, namespace: team}
spec: {containers: [{name: app, image: %s}]}
"""


def isolate_project_directory(tmp_path, monkeypatch):
    """Change to an empty project directory, and put the home and cache directories under `tmp_path`."""
    project_directory = tmp_path / "project"
    project_directory.mkdir()
    monkeypatch.chdir(project_directory)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def run_sealift(*arguments):
    """Run the CLI in the current directory, and return its standard output. A `SealiftError` propagates."""
    return CliRunner().invoke(sealift, [str(argument) for argument in arguments], catch_exceptions=False).stdout


@contextmanager
def raises_error_code(code):
    """Assert that the block raises a `SealiftError` whose findings all have `code`. Yield pytest's exception info."""
    with pytest.raises(SealiftError) as raised:
        yield raised
    assert {finding.code for finding in raised.value.findings} == {code}, str(raised.value)


def list_locations(error):
    return [finding.location for finding in error.findings]


def create_random_bytes(seed, size=300_000):
    return random.Random(seed).randbytes(size)


def write_contents(layers_by_image, name="prod"):
    """Write a project into the current directory, with contents `name` that list the images in `layers_by_image`."""
    directory = Path("stacks", name)
    write_layout(directory / "layout", {image: build_image(layers) for image, layers in layers_by_image.items()})
    image_entries = [{"image": image, "archive": "layout"} for image in layers_by_image]
    (directory / "contents.yaml").write_text(json.dumps({"knative": False, "images": image_entries}))
    Path("Pulumi.yaml").write_text("name: test\nruntime: python\n")
    Path("__main__.py").write_text("# the program\n")


def write_files(text_by_name, directory="."):
    for name, text in text_by_name.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def write_build_context(text_by_name):
    """Add a Pod to the contents `prod` that is built from a Dockerfile, with `text_by_name` in its build context."""
    write_files({"app.yaml": POD_TEMPLATE % "./app/Dockerfile"}, WORKLOADS_DIRECTORY)
    write_files({"Dockerfile": "FROM scratch\nCOPY . .\n", **text_by_name}, BUILD_CONTEXT_DIRECTORY)


def bundle_project_files(directory=""):
    """Run `sealift bundle --no-kit`, and return the bundled project files below `directory`, by relative path."""
    run_sealift("bundle", "--no-kit")
    prefix = f"project/{directory}/" if directory else "project/"
    members = read_members("prod.tar")
    return {name.removeprefix(prefix): content for name, content in members.items() if name.startswith(prefix)}


def read_members(path):
    """Return the content of each regular file in the tar file at `path`, by name, in order."""
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def remove_sidecar_files(bundle_path):
    for suffix in (CHECKSUMS_SUFFIX, SIGNATURE_SUFFIX, SBOM_SUFFIX):
        Path(f"{bundle_path}{suffix}").unlink(missing_ok=True)


def repack_bundle(bundle_path, changed_members):
    """Rewrite the bundle with `changed_members`, in which `None` removes a member, and remove its sidecar files."""
    members = read_members(bundle_path) | changed_members
    Path(bundle_path).write_bytes(
        build_tar({name: content for name, content in members.items() if content is not None})
    )
    remove_sidecar_files(bundle_path)


def flip_byte(path, marker):
    """Flip one bit in the file at `path`, at the first occurrence of the first 64 bytes of `marker`."""
    content = bytearray(Path(path).read_bytes())
    content[content.index(marker[:64])] ^= 1
    Path(path).write_bytes(content)


def run_openssl(*arguments):
    return subprocess.run(["openssl", *arguments], check=True, capture_output=True, text=True).stdout


def create_key_pair(name, algorithm_options=EC_KEY_OPTIONS):
    """Write `<name>.key` and `<name>.pub`, and return their paths."""
    private_key = Path(f"{name}.key")
    public_key = Path(f"{name}.pub")
    run_openssl("genpkey", "-algorithm", *algorithm_options, "-out", private_key)
    run_openssl("pkey", "-in", private_key, "-pubout", "-out", public_key)
    return private_key, public_key


class FakeReleaseServer:
    """Replaces the downloads of the kit's release archives and wheels, and sealift's own wheel.

    Attributes:
        revision: The seed of the served files. Change it to serve different bytes under the same names.
        checksums_revision: If set, the checksum files describe this revision and not the served one.
        sealift_wheel: The content of sealift's wheel.
        downloads: Each requested archive URL and wheel requirement.
    """

    def __init__(self, monkeypatch):
        self.revision = 1
        self.checksums_revision = None
        self.sealift_wheel = b"sealift"
        self.downloads = []
        monkeypatch.setattr(assets, "download_bytes", self._download_checksums)
        monkeypatch.setattr(assets, "download_file", self._download_archive)
        monkeypatch.setattr(builder, "download_wheels", self._download_wheels)
        monkeypatch.setattr(
            builder, "build_sealift_wheel", lambda: ("sealift-0.1.0-py3-none-any.whl", self.sealift_wheel)
        )

    def _generate_file(self, name, revision=None):
        return create_random_bytes(f"{name} {revision or self.revision}", 50_000)

    def _download_checksums(self, url):
        # The Docker plugin's releases publish SHA-1 checksums, and prefix each name.
        algorithm, prefix = ("sha1", "./") if "docker" in url else ("sha256", "")
        lines = []
        for platform in assets.MACHINE_BY_PLATFORM:
            for asset in assets.list_release_assets(platform, Sources(), ["kubernetes", "docker"]):
                content = self._generate_file(asset.name, self.checksums_revision)
                lines.append(f"{hashlib.new(algorithm, content).hexdigest()}  {prefix}{asset.name}\n")
        return "".join(lines).encode()

    def _download_archive(self, url, path):
        self.downloads.append(url)
        path.write_bytes(self._generate_file(path.name))

    def _download_wheels(self, requirements, machine, index_url, directory):
        self.downloads += requirements
        names = ["pip-25.0-py3-none-any.whl", f"grpcio-1.0-cp315-cp315-manylinux2014_{machine}.whl"]
        for name in names:
            (directory / name).write_bytes(self._generate_file(name))
        return [directory / name for name in names]
