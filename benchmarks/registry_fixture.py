"""An empty registry behind a relay, and the commands with which each tool pushes to it and pulls from it."""

import hashlib
import json
import math
import os
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.image_sets import SOURCE_REGISTRY, ImageSet
from benchmarks.relay import start_relay
from benchmarks.timing import Command, Measurement, measure_commands
from sandbox import REPOSITORY_ROOT, tools
from sandbox.registry import Registry

SEALIFT_EXECUTABLE = Path(sys.executable).with_name("sealift")


@dataclass
class RegistryFixture:
    """A registry, the `host` at which clients reach it through the relay, and their working `directory`.

    Methods that take a `tool` accept `sealift` and `skopeo`, and use crane for any other name.
    """

    registry: Registry
    host: str
    directory: Path

    @property
    def output_directory(self) -> Path:
        """The directory into which the pull commands write."""
        return self.directory / "out"

    def measure_commands(
        self, commands: Sequence[Command], *, concurrency: int = 1, timeout_seconds: float = math.inf
    ) -> Measurement:
        """Run `commands` with the registry's push credentials and CA, and return their usage."""
        os.sync()  # Otherwise these commands would wait for earlier writes to reach the disk.
        docker_config = self.registry.build_docker_config(True).replace(self.registry.host, self.host)
        (self.directory / "config.json").write_text(docker_config)
        env = {
            "PATH": os.defpath,
            "HOME": str(self.directory),
            "DOCKER_CONFIG": str(self.directory),
            "SSL_CERT_FILE": str(self.registry.ca_file),
        }
        return measure_commands(commands, env, self.directory, concurrency=concurrency, timeout_seconds=timeout_seconds)

    def build_push_commands(self, tool: str, image_set: ImageSet) -> list[Command]:
        """Return the commands with which `tool` pushes `image_set`."""
        if tool == "sealift":
            tls_options = [] if self.registry.tls else ["--plain-http"]
            return [[SEALIFT_EXECUTABLE, "push", image_set.layout_path, "--to", self.host, *tls_options]]
        commands: list[Command] = []
        for image in image_set.digests:
            layout_path = image_set.get_single_image_layout(image)
            if tool == "skopeo":
                commands.append(self._build_skopeo_command(f"oci:{layout_path}", f"docker://{self.host}/{image}"))
            else:
                commands.append([tools.get_tool_path("crane"), "push", layout_path, f"{self.host}/{image}"])
        return commands

    def prepare_pull_commands(self, tool: str, image_set: ImageSet) -> list[Command]:
        """Create `output_directory`, and return the commands with which `tool` pulls `image_set` into it."""
        self.output_directory.mkdir()
        if tool == "sealift":
            return [[SEALIFT_EXECUTABLE, "bundle", "--no-kit", "-o", "out/bundle.tar"]]
        images = list(image_set.digests)
        if tool == "skopeo":
            return [self._build_skopeo_command(f"docker://{self.host}/{image}", f"oci:out:{image}") for image in images]
        # Concurrent crane processes would overwrite one index.json, so each has its own layout with shared blobs.
        (self.output_directory / "blobs").mkdir()
        commands: list[Command] = []
        for index, image in enumerate(images):
            layout_path = self.output_directory / str(index)
            layout_path.mkdir()
            (layout_path / "blobs").symlink_to("../blobs")
            commands.append([tools.get_tool_path("crane"), "pull", "--format=oci", f"{self.host}/{image}", layout_path])
        return commands

    def create_locked_project(self, image_set: ImageSet) -> None:
        """Write a project whose contents list the pushed `image_set` into `directory`, and lock it."""
        scheme = "https" if self.registry.tls else "http"
        contents = {
            "knative": False,
            "platforms": "all",
            "sources": {"registries": {SOURCE_REGISTRY: f"{scheme}://{self.host}"}},
            "images": [f"{SOURCE_REGISTRY}/{image}" for image in image_set.digests],
        }
        contents_directory = self.directory / "stacks" / "dev"
        contents_directory.mkdir(parents=True)
        (contents_directory / "contents.yaml").write_text(json.dumps(contents))
        for name in ("Pulumi.yaml", "__main__.py"):
            (REPOSITORY_ROOT / name).copy_into(self.directory)
        self.measure_commands([[SEALIFT_EXECUTABLE, "lock"]])

    def verify_pushed_images(self, image_set: ImageSet) -> None:
        """Exit unless each tag in the registry's storage has the expected digest.

        The registry accepts a manifest only after it has verified every blob that the manifest references.
        """
        repositories_directory = self.registry.storage / "docker/registry/v2/repositories"
        for image, expected_digest in image_set.digests.items():
            repository, tag = image.split(":")
            actual_digest = (repositories_directory / repository / "_manifests/tags" / tag / "current/link").read_text()
            if actual_digest != expected_digest:
                raise SystemExit(f"{image} was pushed as {actual_digest}; expected {expected_digest}")

    def verify_pulled_images(self, image_set: ImageSet) -> None:
        """Exit unless `output_directory` has every blob of `image_set` intact, in a layout or in a bundle."""
        pulled_hashes = set()
        bundle_path = self.output_directory / "bundle.tar"
        if bundle_path.exists():
            with tarfile.open(bundle_path) as archive:
                for member_file in filter(None, map(archive.extractfile, archive)):
                    pulled_hashes.add(hashlib.file_digest(member_file, "sha256").hexdigest())  # type: ignore[call-overload]
        for path in self.output_directory.glob("blobs/sha256/*"):
            with path.open("rb") as blob_file:
                pulled_hashes.add(hashlib.file_digest(blob_file, "sha256").hexdigest())
        expected_hashes = {path.name for path in image_set.layout_path.glob("blobs/sha256/*")}
        if missing_hashes := expected_hashes - pulled_hashes:
            raise SystemExit(f"{len(missing_hashes)} blobs are missing or damaged in {self.output_directory}")

    def _build_skopeo_command(self, source: str, destination: str) -> Command:
        copy_options = ["--all", "--preserve-digests"]
        if not self.registry.tls:
            copy_options += ["--src-tls-verify=false", "--dest-tls-verify=false"]
        return [tools.get_tool_path("skopeo"), "--insecure-policy", "copy", *copy_options, source, destination]


@contextmanager
def start_registry_fixture(round_trip_milliseconds: int, *, tls: bool) -> Iterator[RegistryFixture]:
    """Yield an empty registry at the given latency. With `tls`, it also requires Basic authentication."""
    with (
        tempfile.TemporaryDirectory(prefix="sealift-benchmark-") as directory,
        Registry(Path(directory, "registry"), "basic" if tls else None, tls) as registry,
        start_relay(registry.port, round_trip_milliseconds / 1000) as port,
    ):
        yield RegistryFixture(registry, f"127.0.0.1:{port}", Path(directory))
