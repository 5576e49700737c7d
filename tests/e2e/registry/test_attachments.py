"""Signatures, attestations and SBOMs: which are mirrored, in which order, and what a rejection causes."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from sandbox import REPOSITORY_ROOT
from sandbox.upstream.images import Layer, RepositoryWriter
from sealift import oci
from sealift.cli import sealift
from sealift.core.errors import SealiftError
from sealift.mirror.private_registry import PrivateRegistry
from sealift.status.registry import list_attachment_notes
from sealift.supply import restore_attachments
from tests.support.fault_proxy import Response, build_error_response
from tests.support.images import build_referrer, compute_sha256, create_random_image, create_random_index

APP = "gcr.io/app:1"
APP_REFERENCE = oci.Reference.parse(APP)
IMAGE = create_random_image(1)
INDEX = create_random_index(2)
SBOM = build_referrer(IMAGE)
SIGNATURE_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
SBOM_SIGNATURE = build_referrer(SBOM, SIGNATURE_TYPE)
ATTACHED_IMAGES = {APP: IMAGE, None: SBOM, f"gcr.io/app@{SBOM_SIGNATURE.digest}": SBOM_SIGNATURE}
COSIGN_SIGNATURE = create_random_image("signature")
INDEX_SIGNATURE_TAG = f"{INDEX.digest.replace(':', '-')}.sig"
SIGNED_INDEX = {APP: INDEX, f"gcr.io/app:{INDEX_SIGNATURE_TAG}": COSIGN_SIGNATURE}


def test_knative_image_gets_the_attachments_of_its_mirrored_platform_only(distribution_registry, target):
    reference = oci.Reference.parse("gcr.io/knative-releases/queue:1")
    writer = RepositoryWriter(distribution_registry.storage, reference.repository, use_docker_media_types=False)
    layers = {platform: [Layer.from_seed(10, platform)] for platform in ("linux/amd64", "linux/arm64")}
    writer.write_index(str(reference), "1", layers)
    source = oci.RegistryClient(redirects={"gcr.io": distribution_registry.url})
    assert len(oci.resolve_image(source, reference).attachments) == 9

    pin = oci.resolve_image(source, reference, ["linux/amd64"])
    assert pin.warnings == ()
    assert target.push_pins([pin], source).notes == ()
    cosign_tags = [tag for tag in target.list_tags(reference.repository) if tag.startswith("sha256-")]
    assert cosign_tags == [f"{pin.digest.replace(':', '-')}.{suffix}" for suffix in ("att", "sbom", "sig")]


def test_attachment_is_pushed_after_its_subject(target, proxy):
    def require_subject(request):
        """GitLab's registry does this."""
        subject = json.loads(request.body).get("subject")
        if subject and not target.send_direct_request("GET", f"app/manifests/{subject['digest']}"):
            return build_error_response(400, "MANIFEST_BLOB_UNKNOWN")
        return None

    rejection = proxy.add_rule("^PUT .*/manifests/", require_subject)
    pins, source = target.create_source(ATTACHED_IMAGES)
    reordered_pin = replace(pins[0], attachments=pins[0].attachments[::-1])
    assert target.push_pins([reordered_pin], source).notes == ()
    assert rejection.trigger_count == 0
    target.assert_serves(f"app:{SBOM_SIGNATURE.digest}", SBOM_SIGNATURE)


@pytest.mark.parametrize(
    "images", [SIGNED_INDEX, {APP: INDEX, None: build_referrer(INDEX, SIGNATURE_TYPE)}], ids=["tag", "referrer"]
)
def test_filtering_a_signed_index_warns_and_omits_the_signature(upstream, images):
    source = upstream.publish_images(images)
    assert oci.resolve_image(source, APP_REFERENCE).warnings == ()
    pin = oci.resolve_image(source, APP_REFERENCE, ["linux/amd64"])
    assert pin.attachments == ()
    assert pin.blobs.keys() == INDEX.children[0].blobs.keys()
    (warning,) = pin.warnings
    assert INDEX.digest in warning


def test_lock_prints_the_warning_and_does_not_store_it(target, tmp_path, monkeypatch):
    contents_directory = tmp_path / "stacks/own"
    contents_directory.mkdir(parents=True)
    target.write_layout(SIGNED_INDEX).move(contents_directory / "app.tar")
    contents = {"knative": False, "platforms": ["linux/amd64"], "images": [{"image": APP, "archive": "app.tar"}]}
    (contents_directory / "contents.yaml").write_text(json.dumps(contents))
    (REPOSITORY_ROOT / "Pulumi.yaml").copy_into(tmp_path)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(sealift, ["lock", "-s", "own"], catch_exceptions=False)
    assert f"warning: {APP}: the signature covers the index {INDEX.digest}" in result.output
    assert "warning" not in (contents_directory / "lock.yaml").read_text()


def test_filtering_an_index_with_only_an_sbom_does_not_warn(upstream):
    source = upstream.publish_images({APP: INDEX, None: build_referrer(INDEX)})
    assert oci.resolve_image(source, APP_REFERENCE, ["linux/amd64"]).warnings == ()


def test_attachment_without_a_subject_in_a_0_1_0_lock_is_bundled_but_not_pushed(target, tmp_path):
    (index_pin,), source = target.create_source(SIGNED_INDEX)
    platform_pin = oci.resolve_image(source, APP_REFERENCE, ["linux/amd64"])
    signature_sizes = {digest: len(content) for digest, content in COSIGN_SIGNATURE.blobs.items()}
    legacy_pin = replace(platform_pin, attachments=index_pin.attachments, blobs=platform_pin.blobs | signature_sizes)
    oci.write_archive(tmp_path / "legacy.tar", [legacy_pin], source)
    expected_tags = ["1", oci.get_permanent_tag(legacy_pin.digest)]

    with oci.open_archive(tmp_path / "legacy.tar") as bundle:
        assert INDEX_SIGNATURE_TAG.encode() in bundle.files["index.json"].read()
        assert target.push_pins([legacy_pin], bundle).notes == ()
    assert target.run_push_command(tmp_path / "legacy.tar").returncode == 0
    assert target.list_tags("app") == expected_tags
    assert target.find_missing_attachments([legacy_pin]) == []


@pytest.mark.parametrize(
    ("pattern", "response"),
    [
        (f"^PUT .*/manifests/{SBOM.digest}", Response(415)),
        (f"^PUT .*/manifests/{SBOM.digest}", build_error_response(400, "MANIFEST_INVALID")),
        (f"^PUT .*/manifests/{SBOM.digest}", Response(500)),
        (f"^PUT .*digest={compute_sha256(SBOM.layers[0])}", build_error_response(403, "DENIED")),
    ],
    ids=["415", "400", "500", "blob"],
)
def test_rejected_attachment_is_a_note_and_needs_no_source_later(target, proxy, pattern, response):
    proxy.add_rule(pattern, response)
    pins, source = target.create_source(ATTACHED_IMAGES)
    (note,) = target.push_pins(pins, source).notes
    assert note.startswith(f"{APP}: 2 attachments not mirrored")
    assert f"HTTP {response.status}" in note
    target.assert_serves("app:1", IMAGE)
    assert target.find_missing_images(pins) == []
    assert target.find_missing_attachments(pins) == pins
    target.check_content_available(pins, None)
    assert len(target.push_pins(pins, None).notes) == 1


def test_outage_during_the_attachments_fails_the_push(target, proxy):
    def fail_after_first_attachment_write(_request):
        return Response(503) if proxy.find_requests(f"^PUT .*/manifests/{SBOM.digest}") else None

    proxy.add_rule("", fail_after_first_attachment_write)
    with pytest.raises(oci.ServerUnreachableError):
        target.push_images(ATTACHED_IMAGES)


def test_removed_attachment_is_reported_and_restored_if_the_bundle_is_available(target):
    def open_untrusted_bundle():
        raise SealiftError("dev.tar", "the bundle is not signed", code="bundle-unsigned")

    pins, source = target.create_source(SIGNED_INDEX)
    target.push_pins(pins, source)
    registry = PrivateRegistry(url=target.mirror.url, plain_http=True)
    plan = SimpleNamespace(registry=registry, pins=pins)
    client = target.create_client()
    assert restore_attachments(pins, open_untrusted_bundle, registry, client) is None

    target.delete_manifest("app", COSIGN_SIGNATURE.digest)
    (status_note,) = list_attachment_notes(plan, None)
    assert APP in status_note
    for open_store in (lambda: None, open_untrusted_bundle):
        assert "1 attachment not mirrored" in str(restore_attachments(pins, open_store, registry, client))
    assert restore_attachments(pins, lambda: source, registry, client).notes == ()
    target.assert_serves(f"app:{INDEX_SIGNATURE_TAG}", COSIGN_SIGNATURE)
    assert list_attachment_notes(plan, None) == []
