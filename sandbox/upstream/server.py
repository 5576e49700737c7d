"""A registry and a file server that fake the internet, with releases in the layout of their real publishers."""

import gzip
import hashlib
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import yaml

from sandbox import UPSTREAM_DIRECTORY, tools
from sandbox.http_server import BackgroundHttpServer, QuietRequestHandler
from sandbox.ports import reserve_free_port
from sandbox.registry import Registry
from sandbox.upstream.charts import ChartWriter, read_chart_metadata
from sandbox.upstream.images import Layer, RepositoryWriter, build_tar_archive, parse_reference
from sandbox.upstream.rco_release import build_rco_release_files

MODULE_VERSION = "1.15.2"
DEFAULT_RCO_VERSION = "1.6.2"
PLATFORMS = ("linux/amd64", "linux/arm64")
_DEFAULT_REGISTRY_HOSTS = ("docker.io", "gcr.io", "ghcr.io", "icr.io", "nvcr.io", "quay.io", "registry.k8s.io")
_OPERATOR_IMAGE_PREFIX = "gcr.io/knative-releases/knative.dev/operator/cmd"
_KODATA_PATH = "/var/run/ko"
_BASE_LAYER_BYTES = 1 << 15
_UNIQUE_LAYER_BYTES = 1024
_RELEASE_IMAGE_PATTERN = re.compile(
    r"(?:gcr\.io/knative-releases|docker\.io/envoyproxy|icr\.io/appcafe|applicationstacks)/[\w./-]+"
    r"(?::[\w.-]+(?:@sha256:\w{64})?|@sha256:\w{64})"
)

# The size of a pseudorandom file, the content of a single file, or files by their path.
type LayerSpec = int | bytes | Mapping[str, bytes]


class _FileServer(BackgroundHttpServer):
    def __init__(self, port: int, root_directory: Path) -> None:
        super().__init__(("127.0.0.1", port), _FileRequestHandler)
        self.root_directory = root_directory


class _FileRequestHandler(QuietRequestHandler):
    server: _FileServer

    def do_GET(self) -> None:
        relative_path = unquote(urlsplit(self.path).path).lstrip("/")
        file_path = (self.server.root_directory / relative_path).resolve()
        if file_path.is_relative_to(self.server.root_directory) and file_path.is_file():
            self.send_reply(HTTPStatus.OK, file_path.read_bytes(), "application/octet-stream")
        else:
            self.send_reply(HTTPStatus.NOT_FOUND)


class FakeUpstream:
    """Serves images and files. The image `gcr.io/a/b` is the repository `gcr.io/a/b` of `registry`.

    Publishing also works while the servers are stopped.

    Args:
        directory: Where the published content is stored.
        releases_directory: The directory of the real releases. It need not exist.
    """

    def __init__(self, directory: Path, releases_directory: Path = UPSTREAM_DIRECTORY) -> None:
        self.registry = Registry(directory / "registry", auth=None, tls=False)
        self._releases_directory = releases_directory
        self._files_directory = (directory / "files").resolve()
        self._file_server: _FileServer | None = None
        self._file_server_port = reserve_free_port()
        self.url = f"http://127.0.0.1:{self._file_server_port}"
        self._registry_hosts = set(_DEFAULT_REGISTRY_HOSTS)
        self._chart_entries: dict[str, dict[str, Any]] = {}
        self._other_chart_entries: dict[str, dict[str, Any]] = {}
        self._placeholder_references: dict[str, str] = {}
        self._base_layers = {platform: Layer.from_seed(_BASE_LAYER_BYTES, platform) for platform in PLATFORMS}
        for crd_file in self._releases_directory.glob("cluster-inventory-api/*/*.yaml"):
            self.publish_file(f"cluster-inventory/{crd_file.name}", crd_file.read_bytes())

    @property
    def sources(self) -> dict[str, Any]:
        """The value of `sources` in a `contents.yaml` that downloads from these servers."""
        return {
            "registries": {
                host: f"{self.registry.url}/{_get_repository_prefix(host)}" for host in sorted(self._registry_hosts)
            },
            "chartRepository": f"{self.url}/charts",
            "runtimeComponentOperator": f"{self.url}/rco",
            "clusterInventory": f"{self.url}/cluster-inventory",
        }

    def publish_file(self, path: str, data: bytes) -> str:
        """Serve `data` at `path`, and return its URL."""
        relative_path = path.lstrip("/")
        file_path = self._files_directory / relative_path
        file_path.parent.mkdir(parents=True, exist_ok=True)
        file_path.write_bytes(data)
        return f"{self.url}/{relative_path}"

    def publish_image(
        self, name: str, layers: Sequence[LayerSpec] = (4096,), platforms: Sequence[str] = PLATFORMS
    ) -> str:
        """Publish an index with the same `layers` for all `platforms`, move the tag to it, and return its digest."""
        built_layers = [_build_layer(spec, seed=f"{name} {index}") for index, spec in enumerate(layers)]
        tag = parse_reference(name).tag or "latest"
        return self._write_image_index(name, tag, tag, dict.fromkeys(platforms, built_layers))

    def publish_module_release(self, version: str = MODULE_VERSION) -> str:
        """Publish the release in the operator's Go module as `version`, and return `version`.

        The operator supports the newest patch of each minor version from 1.12 up to the minor of `version`.
        """
        if version not in self._chart_entries:
            module_directory = tools.get_operator_module_path()
            chart = _package_chart(module_directory / "config/charts", version)
            manifests = _read_supported_manifests(module_directory / "cmd/operator/kodata", version)
            self.publish_release(version, chart, manifests)
        return version

    def publish_real_release(self, version: str) -> str:
        """Publish the chart and the manifests of a real Knative Operator release, and return `version`."""
        if version not in self._chart_entries:
            release_directory = self._releases_directory / "knative-operator" / version
            chart = (release_directory / f"knative-operator-v{version}.tgz").read_bytes()
            self.publish_release(version, chart, _read_text_files(release_directory / "kodata"))
        return version

    def publish_release(self, version: str, chart: bytes, manifests: Mapping[str, str]) -> None:
        """Publish `chart`, an operator image that contains `manifests`, and a placeholder for each of their images."""
        tag = f"v{version}"
        kodata_layer = Layer({f"{_KODATA_PATH}/{name}": self._replace_images(text) for name, text in manifests.items()})
        layers_by_platform = {
            platform: [base_layer, kodata_layer, Layer.from_seed(_UNIQUE_LAYER_BYTES, platform + tag)]
            for platform, base_layer in self._base_layers.items()
        }
        self._write_image_index(
            f"{_OPERATOR_IMAGE_PREFIX}/operator", tag, tag, layers_by_platform, [f"KO_DATA_PATH={_KODATA_PATH}"]
        )
        self._publish_placeholder(f"{_OPERATOR_IMAGE_PREFIX}/webhook:{tag}")
        self._chart_entries[version] = {
            "name": "knative-operator",
            "apiVersion": "v2",
            "version": tag,
            "appVersion": version,
            "urls": [self.publish_file(_get_chart_url_path(version), chart)],
            "digest": hashlib.sha256(chart).hexdigest(),
        }
        self._publish_chart_index()

    def publish_chart(self, archive: bytes) -> str:
        """Add the chart `archive` to the Helm repository, and return the repository's URL."""
        metadata = read_chart_metadata(archive)
        file_name = f"{metadata['name']}-{metadata['version']}.tgz"
        self.publish_file(f"charts/{file_name}", archive)
        self._other_chart_entries[file_name] = metadata | {
            "urls": [file_name],
            "digest": hashlib.sha256(archive).hexdigest(),
        }
        self._publish_chart_index()
        return f"{self.url}/charts"

    def publish_oci_chart(self, url: str, archive: bytes) -> str:
        """Publish the chart `archive` as `oci://host/path`, tagged with its version, and return `url`."""
        host, repository, _, _ = parse_reference(url.removeprefix("oci://"))
        self._registry_hosts.add(host)
        ChartWriter(self.registry.storage, f"{_get_repository_prefix(host)}/{repository}").write_chart(archive)
        return url

    def get_chart_path(self, version: str) -> Path:
        """Return the local file of the chart of the published release `version`."""
        return self._files_directory / _get_chart_url_path(version)

    def publish_rco(self, version: str = DEFAULT_RCO_VERSION) -> str:
        """Publish the real manifests of the Runtime Component Operator, or else fake ones, and return `version`."""
        real_files = _read_text_files(self._releases_directory / "runtime-component-operator" / version)
        release_files = real_files or build_rco_release_files(version)
        for name, text in release_files.items():
            self.publish_file(f"rco/{version}/kubectl/{name}", self._replace_images(text))
        return version

    def start(self) -> None:
        """Start both servers. Does nothing if they already run."""
        self.registry.start()
        if not self._file_server:
            self._file_server = _FileServer(self._file_server_port, self._files_directory)
            self._file_server.start()

    def stop(self) -> None:
        """Stop both servers. They can be restarted with the same addresses and content."""
        self.registry.stop()
        if self._file_server:
            self._file_server.stop()
            self._file_server = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _publish_chart_index(self) -> None:
        entries_by_name: dict[str, list[dict[str, Any]]] = {}
        for entry in (*self._chart_entries.values(), *self._other_chart_entries.values()):
            entries_by_name.setdefault(entry["name"], []).append(entry)
        chart_index = {"apiVersion": "v1", "entries": entries_by_name}
        self.publish_file("charts/index.yaml", yaml.safe_dump(chart_index).encode())

    def _replace_images(self, manifest_text: str) -> bytes:
        """Publish a placeholder for each image in `manifest_text`, and return the text with their digests."""
        return _RELEASE_IMAGE_PATTERN.sub(lambda match: self._publish_placeholder(match[0]), manifest_text).encode()

    def _publish_placeholder(self, reference: str) -> str:
        """Publish a small image under the name of a real one, and return the reference to it."""
        if reference not in self._placeholder_references:
            name = reference.partition("@")[0]
            _, _, tag, real_digest = parse_reference(reference)
            layers_by_platform = {
                platform: [base_layer, Layer.from_seed(_UNIQUE_LAYER_BYTES, platform + reference)]
                for platform, base_layer in self._base_layers.items()
            }
            version = tag or real_digest.removeprefix("sha256:")[:12]
            digest = self._write_image_index(name, tag, version, layers_by_platform)
            self._placeholder_references[reference] = f"{name}@{digest}" if real_digest else name
        return self._placeholder_references[reference]

    def _write_image_index(
        self, name: str, tag: str, version: str, layers: Mapping[str, Sequence[Layer]], env: Sequence[str] = ()
    ) -> str:
        """Write an index with `layers` by platform, labeled with `name` and `version`, and return its digest."""
        host, repository, _, _ = parse_reference(name)
        self._registry_hosts.add(host)
        writer = RepositoryWriter(
            self.registry.storage,
            f"{_get_repository_prefix(host)}/{repository}",
            use_docker_media_types=host == "docker.io",
        )
        return writer.write_index(f"{host}/{repository}:{version}", tag, layers, env)


def _get_repository_prefix(host: str) -> str:
    return host.replace(":", "-")


def _get_chart_url_path(version: str) -> str:
    return f"releases/knative-v{version}/knative-operator-v{version}.tgz"


def _build_layer(spec: LayerSpec, seed: str) -> Layer:
    if isinstance(spec, int):
        return Layer.from_seed(spec, seed)
    if isinstance(spec, bytes):
        return Layer({"data": spec})
    return Layer(spec)


def _package_chart(chart_directory: Path, version: str) -> bytes:
    chart_files = {
        name: text.replace("{{ version }}", version).replace("{{ tag }}", f"v{version}").encode()
        for name, text in _read_text_files(chart_directory).items()
    }
    return gzip.compress(build_tar_archive(chart_files), mtime=0)


def _read_supported_manifests(kodata_directory: Path, operator_version: str) -> dict[str, str]:
    """Return the manifests of the newest patch of each minor version that is not newer than the operator's."""
    operator_minor = _parse_version(operator_version)[:2]
    newest_directories = {}
    for version_directory in sorted(kodata_directory.glob("*/[0-9]*"), key=lambda path: _parse_version(path.name)):
        minor = _parse_version(version_directory.name)[:2]
        if minor <= operator_minor:
            newest_directories[version_directory.parent, minor] = version_directory
    manifests = {}
    for version_directory in newest_directories.values():
        for name, text in _read_text_files(version_directory).items():
            manifests[f"{version_directory.relative_to(kodata_directory)}/{name}"] = text
    return manifests


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _read_text_files(directory: Path) -> dict[str, str]:
    """Return the text of each file under `directory` by its relative path. A missing directory has no files."""
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}
