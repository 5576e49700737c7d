"""One registry without authentication for all tests. Each test has its own path prefix and fault-injecting proxy.

`make stress` repeats the tests of `PORTABLE_MODULES` against zot and Gitea.
"""

import json
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from sandbox.other_registries import GiteaRegistry, ZotRegistry
from sandbox.registry import Registry
from sealift import oci
from sealift.http.retry import RetryPolicy
from sealift.mirror.naming import Mirror
from tests.support.fault_proxy import FaultInjectingProxy
from tests.support.images import DOCKER_MEDIA_TYPES, OCI_MEDIA_TYPES, write_layout

ACCEPT_HEADER = {"Accept": ", ".join([*OCI_MEDIA_TYPES.values(), *DOCKER_MEDIA_TYPES.values()])}
PORTABLE_MODULES = {"test_attachments", "test_downloads", "test_push", "test_uploads"}


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.stem in PORTABLE_MODULES:
        stress_parameters = [pytest.param(name, marks=pytest.mark.stress) for name in ("gitea", "zot")]
        metafunc.parametrize("anonymous_registry", ["distribution", *stress_parameters], indirect=True)


@pytest.fixture(autouse=True)
def _isolate_environment(anonymous_registry, tmp_path, monkeypatch):
    """Runs after the registry has started, because building it needs the real home directory."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("PRIVATE_REGISTRY_", "REGISTRY_AUTH_")):
            monkeypatch.delenv(name)
    for name in ("HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.fixture(scope="session")
def distribution_registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("anonymous-registry"), auth=None, tls=False) as registry:
        yield registry


@pytest.fixture(scope="session")
def zot_registry(tmp_path_factory):
    with ZotRegistry(tmp_path_factory.mktemp("zot"), auth=None, tls=False) as registry:
        yield registry


@pytest.fixture(scope="session")
def gitea_registry(tmp_path_factory):
    with GiteaRegistry(tmp_path_factory.mktemp("gitea"), tls=False) as registry:
        yield registry


@pytest.fixture
def anonymous_registry(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'distribution')}_registry")


@pytest.fixture
def registry_headers(anonymous_registry):
    """The headers that the proxy adds to each request, because Gitea has no anonymous push."""
    if isinstance(anonymous_registry, GiteaRegistry):
        return {"Authorization": f"Bearer {anonymous_registry.request_push_token()}"}
    return {}


@pytest.fixture
def start_proxy(anonymous_registry, registry_headers):
    with ExitStack() as exit_stack:

        def start(identity=None):
            proxy = FaultInjectingProxy(anonymous_registry.host, identity)
            proxy.add_rule("", lambda request: request.headers.update(registry_headers))
            proxy.start()
            exit_stack.callback(proxy.stop)
            return proxy

        yield start


@pytest.fixture
def proxy(start_proxy):
    return start_proxy()


@pytest.fixture
def target(proxy, anonymous_registry, registry_headers, tmp_path):
    return PushTarget(proxy.host, anonymous_registry, registry_headers, tmp_path)


@pytest.fixture
def upstream(proxy, anonymous_registry, registry_headers, tmp_path):
    """Another prefix behind the same proxy, which serves as the source of a copy between registries."""
    return PushTarget(proxy.host, anonymous_registry, registry_headers, tmp_path)


class PushTarget:
    """A path prefix in the registry. sealift accesses it through the proxy, and assertions read it directly.

    An `images` parameter maps names to `tests.support.images.Image`s.
    """

    def __init__(self, proxy_host, registry, registry_headers, work_directory):
        self.prefix = f"t{secrets.token_hex(4)}"
        self.mirror = Mirror(f"{proxy_host}/{self.prefix}")
        retry_policy = RetryPolicy(max_attempts=5, initial_backoff_seconds=0.005)
        self.client_options = {"plain_http": True, "retry_policy": retry_policy}
        self._registry_host = registry.host
        self._direct_headers = ACCEPT_HEADER | registry_headers
        self._work_directory = work_directory
        self.is_gitea = isinstance(registry, GiteaRegistry)
        self.is_zot = isinstance(registry, ZotRegistry)
        self.resumes_interrupted_requests = not self.is_gitea and not self.is_zot
        if self.is_gitea:
            registry.create_organization(self.prefix)

    def create_client(self):
        return oci.RegistryClient(**self.client_options)

    def create_source_client(self):
        """Return a client that reads the images of gcr.io from this prefix."""
        return oci.RegistryClient(**self.client_options, redirects={"gcr.io": f"http://{self.mirror.url}"})

    def write_layout(self, images):
        return write_layout(self._work_directory / f"{secrets.token_hex(4)}.tar", images)

    def create_source(self, images):
        """Return the pins of `images`, and an archive that contains them."""
        archive = oci.open_archive(self.write_layout(images))
        pins = [oci.resolve_image(archive, image) for image in archive.list_images()]
        return pins, archive

    def push_images(self, images, **push_options):
        pins, source = self.create_source(images)
        return self.push_pins(pins, source, **push_options)

    def push_pins(self, pins, source, **push_options):
        return oci.push_images(pins, source, self.create_client(), self.mirror.get_destination, **push_options)

    def publish_images(self, images):
        """Push `images`, and return the result of `create_source_client`."""
        self.push_images(images)
        return self.create_source_client()

    def find_missing_images(self, pins):
        return oci.find_missing_images(pins, self.create_client(), self.mirror.get_destination)

    def find_missing_attachments(self, pins):
        return oci.find_missing_attachments(pins, self.create_client(), self.mirror.get_destination)

    def check_content_available(self, pins, source):
        oci.check_content_available(pins, source, self.create_client(), self.mirror.get_destination)

    def build_push_command(self, source_path, *arguments):
        executable = Path(sys.executable).with_name("sealift")
        return [executable, "push", source_path, "--to", self.mirror.url, "--plain-http", *arguments]

    def run_push_command(self, source_path, *arguments):
        return subprocess.run(self.build_push_command(source_path, *arguments), capture_output=True, text=True)

    def send_direct_request(self, method, path, body=None, headers=None):
        """Bypass the proxy and sealift's client. Return the response body, or None for an error status."""
        with closing(HTTPConnection(self._registry_host)) as connection:
            connection.request(method, f"/v2/{self.prefix}/{path}", body, self._direct_headers | (headers or {}))
            response = connection.getresponse()
            return response.read() if response.status < 300 else None

    def delete_manifest(self, repository, version):
        assert self.send_direct_request("DELETE", f"{repository}/manifests/{version}") is not None

    def list_tags(self, repository):
        body = self.send_direct_request("GET", f"{repository}/tags/list") or "{}"
        return sorted(json.loads(body).get("tags") or [])

    def assert_serves(self, name, image):
        """Assert that `name`, which is `repository:tag`, is `image` with all its content, byte for byte."""
        repository, _, tag = name.partition(":")
        assert self.send_direct_request("GET", f"{repository}/manifests/{tag}") == image.raw
        manifest_digests = {image.digest, *(child.digest for child in image.children)}
        for digest, content in image.blobs.items():
            endpoint = "manifests" if digest in manifest_digests else "blobs"
            assert self.send_direct_request("GET", f"{repository}/{endpoint}/{digest}") == content

    def assert_serves_all(self, images):
        for name, image in images.items():
            self.assert_serves(name.removeprefix("gcr.io/"), image)
