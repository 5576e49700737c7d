"""`sealift lock` downloads charts from a Helm repository and a real registry, and renders them with the real helm."""

import base64
import json
import subprocess
import tarfile

import pytest
import yaml
from click.testing import CliRunner

from sandbox import tools
from sandbox.upstream.charts import package_chart
from sealift.cli import sealift
from sealift.core.errors import SealiftError
from sealift.core.filesystem import compute_checksum
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.lock_resolver import resolve_and_write_lock
from tests.support.charts import SETTINGS_TEMPLATE, add_helm_to_path

CERT_MANAGER_IMAGES = [
    f"quay.io/jetstack/cert-manager-{name}:v1.21.1"
    for name in ("acmesolver", "cainjector", "controller", "startupapicheck", "webhook")
]


@pytest.fixture
def lock_charts(tmp_path, monkeypatch, fake_upstream):
    """A function that writes contents with `charts` under `tmp_path`, locks them, and returns their directory."""
    add_helm_to_path(monkeypatch)
    monkeypatch.setenv("HELM_CONFIG_HOME", str(tmp_path / "helm"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))

    def lock_charts(*charts, registries=None, **options):
        sources = fake_upstream.sources
        sources["registries"] |= registries or {}
        contents_path = tmp_path / "stacks/dev/contents.yaml"
        contents_path.parent.mkdir(parents=True, exist_ok=True)
        contents_path.write_text(yaml.safe_dump({"knative": False, "charts": list(charts), "sources": sources}))
        resolve_and_write_lock(ContentsDirectory.load(tmp_path, "dev"), **options)
        directory = ContentsDirectory.load(tmp_path, "dev")
        directory.load_validated_lock()
        return directory

    return lock_charts


@pytest.fixture(params=["repository", "oci"])
def publish_shop(request, fake_upstream):
    """A function that publishes a version of the chart `shop`, and returns its entry for `charts` and its digest."""

    def publish_shop(version, default_values="{}"):
        files = {"templates/settings.yaml": SETTINGS_TEMPLATE, "values.yaml": default_values}
        archive = package_chart("shop", version, files)
        if request.param == "oci":
            source = {"chart": fake_upstream.publish_oci_chart("oci://charts.test/team/shop", archive)}
        else:
            source = {"chart": "shop", "repository": fake_upstream.publish_chart(archive)}
        return {"name": "shop", "version": version, **source}, compute_checksum(archive)

    return publish_shop


def get_values(directory):
    return json.loads(directory.documents[0].data["data"]["values"])


def capture_error(function, *arguments, **options):
    with pytest.raises(SealiftError) as error_info:
        function(*arguments, **options)
    return error_info.value


def test_chart_is_pinned_until_it_is_updated(lock_charts, publish_shop):
    chart, digest = publish_shop("1.0.0+build.1", "a: 1")
    assert lock_charts(chart).lock.charts[0].digest == digest

    publish_shop("1.0.0+build.1", "a: 2")
    assert get_values(lock_charts(chart)) == {"a": 1}
    changed_chart = chart | {"values": {"b": 1}}
    assert capture_error(lock_charts, changed_chart).code == "chart-digest-changed"
    assert get_values(lock_charts(changed_chart, update_all=True)) == {"a": 2, "b": 1}

    new_chart, _ = publish_shop("2.0.0", "a: 3")
    assert get_values(lock_charts(new_chart)) == {"a": 3}


def test_unchanged_lock_needs_neither_helm_nor_the_network(lock_charts, publish_shop, fake_upstream, monkeypatch):
    chart, _ = publish_shop("3.0.0")
    old_lock = lock_charts(chart).lock
    fake_upstream.stop()
    try:
        with monkeypatch.context() as patch:
            patch.setenv("PATH", "")
            assert lock_charts(chart).lock == old_lock
    finally:
        fake_upstream.start()


def test_unknown_version_is_reported_at_the_chart(lock_charts, publish_shop):
    chart, _ = publish_shop("4.0.0")
    (finding,) = capture_error(lock_charts, chart | {"version": "4.0.1"}).findings
    assert finding.location.endswith("charts[0]")
    assert "4.0.1" in finding.message


def test_repository_is_redirected_by_sources_and_its_checksum_is_verified(lock_charts, fake_upstream):
    fake_upstream.publish_chart(package_chart("cached", "1.0.0", {"templates/settings.yaml": SETTINGS_TEMPLATE}))
    chart = {"name": "cached", "chart": "cached", "version": "v1.0.0", "repository": "https://helm.invalid/charts"}
    registries = {"helm.invalid": fake_upstream.url}
    assert len(lock_charts(chart, registries=registries).documents) == 1

    fake_upstream.publish_file("charts/cached-1.0.0.tgz", package_chart("cached", "1.0.0", {}))
    assert capture_error(lock_charts, chart, registries=registries, update_all=True).code == "chart-checksum-mismatch"


def test_image_is_not_a_chart(lock_charts, fake_upstream):
    fake_upstream.publish_image("quay.io/team/image:1.0.0")
    chart = {"name": "image", "chart": "oci://quay.io/team/image", "version": "1.0.0"}
    assert capture_error(lock_charts, chart).code == "not-a-chart"


def test_chart_from_helm_push_is_read_with_saved_credentials(lock_charts, start_registry, tmp_path):
    registry = start_registry(auth="basic", tls=False)
    host = registry.url.removeprefix("http://")
    archive_path = tmp_path / "private.tgz"
    archive_path.write_bytes(package_chart("private", "1.0.0", {"templates/settings.yaml": SETTINGS_TEMPLATE}))
    auth = base64.b64encode(f"{registry.username}:{registry.password}".encode()).decode()
    config_path = tmp_path / "saved.json"
    config_path.write_text(json.dumps({"auths": {host: {"auth": auth}}}))
    command = [tools.get_tool_path("helm"), "push", archive_path, f"oci://{host}/team", "--plain-http"]
    subprocess.run([*command, "--registry-config", config_path], check=True, capture_output=True)
    chart = {"name": "private", "chart": "oci://private.invalid/team/private", "version": "1.0.0"}
    options = {"registries": {"private.invalid": registry.url}, "update_all": True}

    capture_error(lock_charts, chart, **options)
    for name in ("helm/registry/config.json", "docker/config.json"):
        (tmp_path / name).parent.mkdir(parents=True)
        config_path = config_path.rename(tmp_path / name)
        assert lock_charts(chart, **options).lock.charts[0].digest == compute_checksum(archive_path.read_bytes())


def test_bundle_has_the_chart_in_its_sbom(lock_charts, publish_shop, tmp_path, monkeypatch):
    chart, digest = publish_shop("5.0.0")
    lock_charts(chart)
    (tmp_path / "Pulumi.yaml").write_text("name: test")
    (tmp_path / "__main__.py").touch()
    monkeypatch.chdir(tmp_path)

    result = CliRunner().invoke(sealift, ["bundle", "--no-kit", "-o", "dev.tar"], catch_exceptions=False)

    assert result.exit_code == 0, result.output
    with tarfile.open("dev.tar") as bundle:
        assert any(name.endswith("stacks/dev/vendor/chart-shop.json") for name in bundle.getnames())
    components = json.loads((tmp_path / "dev.tar.cdx.json").read_text())["components"]
    (component,) = (component for component in components if component.get("version") == "5.0.0")
    assert f"sha256:{component['hashes'][0]['content']}" == digest


def test_real_cert_manager_and_envoy_gateway_charts(lock_charts, fake_upstream, upstream_directory):
    charts_directory = upstream_directory / "charts"
    cert_manager_archive = (charts_directory / "cert-manager-v1.21.1.tgz").read_bytes()
    cert_manager = {
        "name": "cert-manager",
        "chart": fake_upstream.publish_oci_chart("oci://quay.io/jetstack/charts/cert-manager", cert_manager_archive),
        "version": "v1.21.1",
        "namespace": "cert-manager",
        "values": {"crds": {"enabled": True}},
    }
    envoy_gateway = {
        "name": "eg",
        "repository": fake_upstream.publish_chart((charts_directory / "gateway-helm-v1.7.1.tgz").read_bytes()),
        "chart": "gateway-helm",
        "version": "v1.7.1",
        "namespace": "envoy-gateway-system",
    }
    images = [*CERT_MANAGER_IMAGES, "docker.io/envoyproxy/gateway:v1.7.1", "docker.io/envoyproxy/ratelimit:c8765e89"]
    for image in images:
        fake_upstream.publish_image(image)

    directory = lock_charts(cert_manager, envoy_gateway)

    hook_counts = [(len(group.list_hooks("pre")), len(group.list_hooks("post"))) for group in directory.groups[:2]]
    assert hook_counts == [(0, 4), (7, 0)]
    names = {document.data["metadata"]["name"] for document in directory.documents}
    assert {"certificates.cert-manager.io", "gateways.gateway.networking.k8s.io"} <= names
    assert sorted(directory.lock.pins) == sorted(images)
