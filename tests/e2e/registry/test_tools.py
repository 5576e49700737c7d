"""The `sealift push` command, and its interoperability with the real crane, skopeo and cosign."""

import gzip
import json
import os
import pty
import subprocess
import sys
from compression import zstd

import pytest

from sandbox import REPOSITORY_ROOT, tools
from sandbox.ports import reserve_closed_address
from sealift import oci
from tests.support.images import (
    build_docker_save_files,
    build_image,
    build_layer,
    build_layout_files,
    build_tar,
    create_random_image,
    create_random_index,
    create_random_layer,
)

APP = "gcr.io/app:1"
BASE_LAYER = create_random_layer("base", 50_000)
FIRST_IMAGE = create_random_image(1, base_layers=[BASE_LAYER])
SECOND_IMAGE = create_random_image(2, base_layers=[BASE_LAYER])
INDEX = create_random_index(3)
STORED_BUNDLE = REPOSITORY_ROOT / "tests" / "formats" / "0.1.0" / "dev.tar"
SLOW_PACKAGES = {"pulumi", "pydantic", "yaml", "rich", "cryptography", "requests"}


@pytest.fixture(scope="module")
def tool_paths():
    return {name: tools.get_tool_path(name) for name in ("crane", "skopeo", "cosign")}


@pytest.fixture
def run_tool(tool_paths, tmp_path):
    def run(name, *arguments, check=True):
        # The closed proxy port keeps the tools from reaching any host but the loopback registry.
        environment = os.environ | {"COSIGN_PASSWORD": "", "HTTPS_PROXY": f"http://{reserve_closed_address()}"}
        command = [tool_paths[name], *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        if check:
            assert result.returncode == 0, result.stderr
        return result

    return run


def list_imported_packages(command):
    result = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True, check=True)
    module_names = [line.rpartition("|")[2].strip() for line in result.stderr.splitlines()]
    return {name.partition(".")[0] for name in module_names}


def test_push_reads_the_shell_installer_package(target, run_tool, tmp_path):
    images = {"gcr.io/knative/queue:v1": FIRST_IMAGE, "envoyproxy/envoy:v1": SECOND_IMAGE}
    images_tar = build_tar(build_docker_save_files(images))
    package = build_tar({"k-1.18.0/install.sh": b"", "k-1.18.0/knative-images.tar": images_tar})
    path = tmp_path / "knative-airgapped-1.18.0.tar.gz"
    path.write_bytes(gzip.compress(package))
    assert "mounted 1 blob" in target.run_push_command(path).stdout
    for repository, seed in (("knative/queue", 1), ("envoyproxy/envoy", 2)):
        run_tool("crane", "export", f"{target.mirror.url}/{repository}:v1", "files.tar")
        assert f"data-{seed}-1".encode() in (tmp_path / "files.tar").read_bytes()


def test_push_reads_a_zstd_archive(target, tmp_path):
    path = tmp_path / "images.tar.zst"
    path.write_bytes(zstd.compress(build_tar(build_layout_files({APP: INDEX}))))
    result = target.run_push_command(path)
    assert result.returncode == 0, result.stderr
    target.assert_serves("app:1", INDEX)


@pytest.mark.parametrize("compression", ["zstd", "zstd:chunked"])
def test_files_are_read_from_layers_that_skopeo_compressed(target, run_tool, tmp_path, compression):
    layout = target.write_layout({APP: build_image([build_layer({"var/run/ko/a.yaml": b"kind: A"})])})
    options = [f"--dest-compress-format={compression}", "--dest-compress"]
    run_tool("skopeo", "--insecure-policy", "copy", *options, f"oci-archive:{layout}", f"oci:recompressed:{APP}")
    with oci.open_archive(tmp_path / "recompressed") as archive:
        pin = oci.resolve_image(archive, oci.Reference.parse(APP))
        assert archive.get_manifest(pin.reference).layers[0].media_type.endswith("+zstd")
        assert oci.read_image_files(archive, pin) == {"a.yaml": b"kind: A"}


@pytest.mark.parametrize("archive_format", ["docker-archive", "oci-archive", "oci", "crane"])
def test_push_reads_archives_from_other_tools(upstream, target, run_tool, tmp_path, archive_format):
    upstream.push_images({APP: FIRST_IMAGE})
    source_name = f"{upstream.mirror.url}/app:1"
    if archive_format == "crane":
        run_tool("crane", "pull", source_name, "saved")
    else:  # skopeo writes these formats with the library that `podman save` uses.
        destination = f"{archive_format}:saved:gcr.io/{upstream.prefix}/app:1"
        run_tool(
            "skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", f"docker://{source_name}", destination
        )
    result = target.run_push_command(tmp_path / "saved")
    assert result.returncode == 0, result.stderr
    pushed_name = f"{target.mirror.url}/{upstream.prefix}/app:1"
    assert run_tool("crane", "config", pushed_name).stdout == run_tool("crane", "config", source_name).stdout


def test_skopeo_copies_an_image_from_a_bundle(target, run_tool, tmp_path):
    name = f"{APP}@{INDEX.digest}"
    pins, source = target.create_source({name: INDEX, "gcr.io/b:1": FIRST_IMAGE})
    oci.write_archive(tmp_path / "bundle.tar", pins, source, {"install.sh": b"true"})
    arguments = ["--insecure-policy", "copy", "--all", "--preserve-digests", "--dest-tls-verify=false"]
    run_tool("skopeo", *arguments, f"oci-archive:bundle.tar:{name}", f"docker://{target.mirror.url}/app:1")
    target.assert_serves("app:1", INDEX)


@pytest.fixture
def archive_parts(target, tmp_path):
    pins, source = target.create_source({APP: FIRST_IMAGE})
    return list(oci.write_archive(tmp_path / "bundle.tar", pins, source, part_size=20_000))


def test_push_reads_a_split_archive_from_any_part_without_writing_to_disk(target, archive_parts):
    command = ["sh", "-c", 'ulimit -f 0; exec "$@"', "-", *target.build_push_command(archive_parts[1])]
    result = subprocess.run(command, capture_output=True)
    assert result.returncode == 0, result.stderr
    target.assert_serves("app:1", FIRST_IMAGE)


def test_push_reports_a_missing_part(target, archive_parts):
    archive_parts[1].unlink()
    assert "bundle.tar.002: part 2 is missing" in target.run_push_command(archive_parts[0]).stderr


def test_push_selects_the_requested_platform(target):
    target.run_push_command(target.write_layout({APP: INDEX}), "--platform", "linux/arm64")
    target.assert_serves("app:1", INDEX.children[1])


def test_push_reports_a_missing_platform(target):
    result = target.run_push_command(target.write_layout({APP: INDEX}), "--platform", "linux/s390x")
    assert "has no linux/s390x, only linux/amd64, linux/arm64" in result.stderr


def test_push_rejects_colliding_names_before_any_request(target, proxy):
    result = target.run_push_command(target.write_layout({APP: FIRST_IMAGE, "quay.io/app:2": SECOND_IMAGE}))
    assert "would share" in result.stderr
    assert proxy.requests == []


def test_push_loads_nothing_heavy(target):
    packages = list_imported_packages(target.build_push_command(target.write_layout({APP: FIRST_IMAGE})))
    assert "urllib3" in packages
    assert packages & SLOW_PACKAGES == set()


def test_push_of_a_bundle_loads_no_slow_package(target):
    packages = list_imported_packages(target.build_push_command(STORED_BUNDLE))
    assert packages & SLOW_PACKAGES == set()


def test_push_shows_a_progress_bar_on_a_terminal(target):
    command = target.build_push_command(target.write_layout({APP: FIRST_IMAGE}))
    reader_descriptor, terminal_descriptor = pty.openpty()
    with os.fdopen(reader_descriptor, "rb", buffering=0) as reader, os.fdopen(terminal_descriptor, "wb") as terminal:
        subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}, check=True)
        terminal.write(b"end")
        terminal.flush()
        output = b""
        while not output.endswith(b"end"):
            output += reader.read(65536)
    assert "━".encode() in output
    assert b"B/s" in output


@pytest.mark.parametrize("uses_referrers", [True, False])
def test_cosign_verifies_a_signed_image_in_the_mirror(upstream, target, run_tool, tmp_path, uses_referrers):
    source = upstream.publish_images({APP: INDEX, "gcr.io/unsigned:1": FIRST_IMAGE})
    (tmp_path / "sbom.json").write_text(json.dumps({"spdxVersion": "SPDX-2.3"}))
    run_tool("cosign", "generate-key-pair")
    common_options = [f"--new-bundle-format={str(uses_referrers).lower()}", "--allow-http-registry"]
    sign_options = [*common_options, "--key=cosign.key", "--yes", "--use-signing-config=false", "--tlog-upload=false"]
    attest_options = [*sign_options, "--type=spdxjson", "--predicate=sbom.json"]
    run_tool("cosign", "sign", *sign_options, f"{upstream.mirror.url}/app@{INDEX.digest}")
    run_tool("cosign", "attest", *attest_options, f"{upstream.mirror.url}/app:1")

    pins = [oci.resolve_image(source, oci.Reference.parse(name)) for name in (APP, "gcr.io/unsigned:1")]
    referrers = [attachment for attachment in pins[0].attachments if attachment.tag is None]
    assert len(pins[0].attachments) == 2
    assert len(referrers) == (2 if uses_referrers else 0)
    oci.write_archive(tmp_path / "bundle.tar", pins, source)
    result = target.run_push_command(tmp_path / "bundle.tar")
    assert result.returncode == 0, result.stderr

    verify_options = [*common_options, "--key=cosign.pub", "--insecure-ignore-tlog"]
    run_tool("cosign", "verify", *verify_options, f"{target.mirror.url}/app:1")
    run_tool("cosign", "verify-attestation", *verify_options, "--type=spdxjson", f"{target.mirror.url}/app:1")
    assert run_tool("cosign", "verify", *verify_options, f"{target.mirror.url}/unsigned:1", check=False).returncode != 0
