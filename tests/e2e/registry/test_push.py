"""The blobs, manifests and tags that a push writes, and those that it leaves unchanged."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from sealift import oci
from sealift.core.errors import SealiftError
from tests.support.fault_proxy import Response, build_error_response
from tests.support.images import (
    DOCKER_MEDIA_TYPES,
    OCI_MEDIA_TYPES,
    build_referrer,
    compute_sha256,
    create_random_image,
    create_random_index,
    create_random_layer,
    get_hex_digest,
)

APP = "gcr.io/app:1"
APP_REFERENCE = oci.Reference.parse(APP)
BASE_LAYER = create_random_layer("base", 100_000)
BASE_DIGEST = compute_sha256(BASE_LAYER)
FIRST_IMAGE = create_random_image(1, base_layers=[BASE_LAYER])
SECOND_IMAGE = create_random_image(2, base_layers=[BASE_LAYER])
FIRST_PERMANENT_TAG = oci.get_permanent_tag(FIRST_IMAGE.digest)
SECOND_PERMANENT_TAG = oci.get_permanent_tag(SECOND_IMAGE.digest)
FIRST_REFERRERS_TAG = f"sha256-{get_hex_digest(FIRST_IMAGE.digest)}"
SBOM = build_referrer(FIRST_IMAGE)
SCAN_REPORT = build_referrer(FIRST_IMAGE, "application/sarif+json")


def test_shared_blob_is_uploaded_once_and_then_mounted(target, proxy):
    images = {"gcr.io/a:1": FIRST_IMAGE, "gcr.io/b/c:2": SECOND_IMAGE}
    summary = target.push_images(images)
    target.assert_serves_all(images)
    assert len(proxy.find_requests(f"^PUT .*digest={BASE_DIGEST}")) == 1
    assert summary.sent.total_bytes == proxy.count_uploaded_bytes()
    assert summary.mounted.total_bytes == len(BASE_LAYER)
    assert summary.present.total_bytes == 0
    assert "mounted 1 blob" in str(summary)


def test_new_image_mounts_blobs_from_a_served_image(target):
    target.push_images({"gcr.io/a:1": FIRST_IMAGE})
    summary = target.push_images({"gcr.io/a:1": FIRST_IMAGE, "gcr.io/b:1": SECOND_IMAGE})
    target.assert_serves("b:1", SECOND_IMAGE)
    assert summary.changed == ("gcr.io/b:1",)
    assert summary.mounted.total_bytes == len(BASE_LAYER)


@pytest.mark.parametrize(
    "image",
    [
        create_random_image(3, media_types=DOCKER_MEDIA_TYPES),
        create_random_index(4, attested=True),
        create_random_image(5, layer_count=0),
    ],
    ids=["Docker media types", "attested index", "no layers"],
)
def test_copy_between_registries_preserves_every_byte(upstream, target, image):
    source = upstream.publish_images({APP: image})
    target.push_pins([oci.resolve_image(source, APP_REFERENCE)], source)
    target.assert_serves("app:1", image)


def test_empty_blob_is_pushed(target):
    image = create_random_image(6, base_layers=[b""])
    target.push_images({APP: image})
    target.assert_serves("app:1", image)


def test_concurrent_pushes_both_succeed(target):
    large_layer = create_random_layer("large", 5_000_000)
    images = {f"gcr.io/app-{seed}:1": create_random_image(seed, base_layers=[large_layer]) for seed in range(3)}
    pins, source = target.create_source(images)
    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(target.push_pins, pins, source) for _ in range(2)]
    for future in futures:
        future.result()
    target.assert_serves_all(images)


def test_final_progress_equals_the_uploaded_bytes(target):
    reports = []
    summary = target.push_images({APP: FIRST_IMAGE}, progress=reports.append)
    assert reports[-1].completed_bytes == summary.sent.total_bytes
    assert reports[-1].total_bytes == summary.sent.total_bytes
    assert "B/s" in str(reports[-1])


def test_repeated_push_writes_nothing_and_needs_no_source(target, proxy):
    pins, source = target.create_source({APP: FIRST_IMAGE, "gcr.io/multi:1": create_random_index(1)})
    target.push_pins(pins, source)
    proxy.requests.clear()
    assert target.push_pins(pins, None).changed == ()
    assert {request.method for request in proxy.requests} == {"HEAD"}


def test_tag_on_an_unmanaged_image_is_rejected_before_any_write(target, proxy):
    target.push_images({APP: FIRST_IMAGE})
    target.delete_manifest("app", FIRST_PERMANENT_TAG)
    proxy.requests.clear()
    with pytest.raises(SealiftError, match=f"app:1: .*{FIRST_IMAGE.digest}.*{SECOND_IMAGE.digest}") as caught:
        target.push_images({"gcr.io/other:1": SECOND_IMAGE, APP: SECOND_IMAGE})
    assert caught.value.code == "tag-conflict"
    assert proxy.find_write_requests() == []


def test_unmanaged_tag_is_kept_when_it_was_unreadable_before_the_first_write(target, proxy):
    def deny_until_first_write(_request):
        return None if proxy.find_write_requests() else build_error_response(403, "DENIED")

    target.push_images({APP: FIRST_IMAGE})
    target.delete_manifest("app", FIRST_PERMANENT_TAG)
    proxy.requests.clear()
    proxy.add_rule("^(HEAD|GET) .*/manifests/", deny_until_first_write)
    with pytest.raises(SealiftError) as caught:
        target.push_images({APP: SECOND_IMAGE})
    assert caught.value.code == "tag-conflict"
    target.assert_serves("app:1", FIRST_IMAGE)


def test_tag_moves_between_managed_images_and_back_without_a_source(target):
    old_pins, source = target.create_source({APP: FIRST_IMAGE})
    target.push_pins(old_pins, source)
    target.push_images({APP: SECOND_IMAGE})
    target.assert_serves("app:1", SECOND_IMAGE)
    target.assert_serves(f"app:{FIRST_PERMANENT_TAG}", FIRST_IMAGE)
    assert target.find_missing_images(old_pins) == []
    target.push_pins(old_pins, None)
    target.assert_serves("app:1", FIRST_IMAGE)


def test_immutable_tag_is_kept_and_reported_in_the_summary(target, proxy):
    target.push_images({APP: FIRST_IMAGE})
    proxy.add_rule("^PUT .*/manifests/1$", build_error_response(412, "PRECONDITION"))
    summary = target.push_images({APP: SECOND_IMAGE})
    assert f"app:1 stays at {FIRST_IMAGE.digest}" in str(summary)
    target.assert_serves(f"app:{SECOND_PERMANENT_TAG}", SECOND_IMAGE)


def test_write_of_an_immutable_tag_succeeds_when_only_the_response_is_lost(target, proxy):
    def forward_and_fail(request):
        request.forward()
        return Response(502)

    proxy.add_rule("^PUT .*/manifests/1$", forward_and_fail, max_count=1)
    rejection = proxy.add_rule("^PUT .*/manifests/1$", build_error_response(400, "TAG_INVALID"))
    assert target.push_images({APP: FIRST_IMAGE}).notes == ()
    assert rejection.trigger_count > 0


def test_tag_that_two_digests_request_is_stable_across_pushes(target):
    images = {f"{APP}@{image.digest}": image for image in (FIRST_IMAGE, SECOND_IMAGE)}
    target.push_images(images)
    assert target.list_tags("app") == sorted(["1", FIRST_PERMANENT_TAG, SECOND_PERMANENT_TAG])
    assert target.push_images(dict(reversed(images.items()))).changed == ()


@pytest.mark.parametrize("deleted_object", ["index", "child", "tag"])
def test_push_restores_content_deleted_from_the_registry(target, deleted_object):
    if target.is_zot and deleted_object == "child":
        pytest.skip("zot does not delete a manifest that an index refers to")
    index = create_random_index(1)
    pins, source = target.create_source({APP: index, "gcr.io/kept:1": FIRST_IMAGE})
    target.push_pins(pins, source)
    assert target.find_missing_images(pins) == []
    versions = {"index": index.digest, "child": index.children[1].digest, "tag": "1"}
    target.delete_manifest("app", versions[deleted_object])
    assert target.find_missing_images(pins) == pins[:1]
    are_blobs_deleted = target.is_gitea and deleted_object == "child"  # Gitea deletes a manifest with its blobs.
    assert target.push_pins(pins, source).sent.blob_count == (3 if are_blobs_deleted else 0)
    target.assert_serves("app:1", index)


def test_image_named_by_digest_gets_only_the_permanent_tag(target):
    pins, source = target.create_source({f"gcr.io/app@{FIRST_IMAGE.digest}": FIRST_IMAGE})
    target.push_pins(pins, source)
    assert target.list_tags("app") == [f"sealift-{get_hex_digest(FIRST_IMAGE.digest)[:16]}"]
    assert target.find_missing_images([replace(pins[0], blobs={})]) == []


def test_filtered_index_is_regenerated_from_the_pin(upstream, target):
    index = create_random_index(1, ("linux/amd64", "linux/arm64", "linux/s390x"), attested=True)
    amd64_image, arm64_image, _, amd64_attestation, *_ = index.children
    pin = oci.resolve_image(upstream.publish_images({APP: index}), APP_REFERENCE, ["linux/amd64"])
    target.push_pins([pin], upstream.create_source_client())
    served_index = target.send_direct_request("GET", "app/manifests/1")
    assert pin.upstream == index.digest
    assert pin.digest == compute_sha256(served_index)
    assert json.loads(served_index)["manifests"] == [amd64_image.to_index_entry(), amd64_attestation.to_index_entry()]
    assert target.send_direct_request("GET", f"app/blobs/{compute_sha256(arm64_image.layers[0])}") is None


@pytest.fixture
def create_source_without_base_layer(target, tmp_path):
    def create(images):
        pins, source = target.create_source(images)
        oci.write_archive(tmp_path / "incremental.tar", pins, source, omit={BASE_DIGEST})
        return pins, oci.open_archive(tmp_path / "incremental.tar")

    return create


@pytest.mark.parametrize("allows_mounts", [True, False])
def test_omitted_blob_is_found_in_another_target_repository(
    target, proxy, create_source_without_base_layer, allows_mounts
):
    target.push_images({"gcr.io/old:1": FIRST_IMAGE})
    if not allows_mounts:
        proxy.add_rule("mount=", build_error_response(403, "DENIED"))
    images = {"gcr.io/new:1": SECOND_IMAGE, "gcr.io/old:2": create_random_image(9)}
    pins, source = create_source_without_base_layer(images)
    target.check_content_available(pins, source)
    target.push_pins(pins, source)
    target.assert_serves("new:1", SECOND_IMAGE)


def test_unavailable_blob_is_reported_for_each_image_before_any_write(target, proxy, create_source_without_base_layer):
    images = {"gcr.io/a:1": FIRST_IMAGE, "gcr.io/b:1": SECOND_IMAGE, "gcr.io/c:1": create_random_image(9)}
    pins, source = create_source_without_base_layer(images)
    for operation in (target.check_content_available, target.push_pins):
        with pytest.raises(oci.MissingContentError) as caught:
            operation(pins, source)
        assert [finding.location for finding in caught.value.findings] == ["gcr.io/a:1", "gcr.io/b:1"]
        assert caught.value.missing_digests == {BASE_DIGEST}
    assert proxy.find_write_requests() == []


def test_content_check_sends_no_request_for_a_complete_archive(target, proxy):
    pins, source = target.create_source({APP: FIRST_IMAGE})
    target.check_content_available(pins, source)
    assert proxy.requests == []


def test_corrupt_blob_fails_the_push_before_any_manifest(target, proxy):
    path = target.write_layout({APP: FIRST_IMAGE})
    path.write_bytes(path.read_bytes().replace(BASE_LAYER, BASE_LAYER[:-1] + b"?"))
    result = target.run_push_command(path)
    assert result.returncode == 1
    assert f"{APP}: blob {BASE_DIGEST} is damaged" in result.stderr
    assert "Traceback" not in result.stderr
    assert proxy.find_requests("^PUT .*/manifests/") == []


def test_referrers_are_copied_and_merged_with_those_in_the_mirror(upstream, target):
    signature = build_referrer(SBOM, "application/vnd.dev.sigstore.bundle.v0.3+json")
    source = upstream.publish_images({APP: FIRST_IMAGE, None: SBOM, f"gcr.io/app@{signature.digest}": signature})
    target.push_images({APP: FIRST_IMAGE, None: SCAN_REPORT})
    pin = oci.resolve_image(source, APP_REFERENCE)
    assert {attachment.digest for attachment in pin.attachments} == {SBOM.digest, signature.digest}
    assert target.find_missing_attachments([pin]) == [pin]
    target.push_pins([pin], source)
    referrers_path = f"referrers/{FIRST_IMAGE.digest}" if target.is_zot else f"manifests/{FIRST_REFERRERS_TAG}"
    referrers_index = json.loads(target.send_direct_request("GET", f"app/{referrers_path}"))
    artifact_types = {entry["artifactType"] for entry in referrers_index["manifests"]}
    assert artifact_types == {"application/spdx+json", "application/sarif+json"}


def test_referrers_api_is_read_across_pages(upstream, proxy):
    def build_page(referrer, **headers):
        body = json.dumps({"schemaVersion": 2, "manifests": [referrer.to_index_entry()]}).encode()
        return Response(200, body, {"Content-Type": OCI_MEDIA_TYPES["index"], **headers})

    def add_subject_header(request):
        response = request.forward()
        response.headers["OCI-Subject"] = FIRST_IMAGE.digest
        return response

    proxy.add_rule("^PUT .*/manifests/", add_subject_header)
    proxy.add_rule(f"/referrers/{FIRST_IMAGE.digest}$", build_page(SBOM, Link='<?page=2>; rel="next"'))
    proxy.add_rule(r"\?page=2", build_page(SCAN_REPORT))
    source = upstream.publish_images({APP: FIRST_IMAGE, None: SBOM, f"gcr.io/app@{SCAN_REPORT.digest}": SCAN_REPORT})
    assert [tag for tag in upstream.list_tags("app") if tag.startswith("sha256-")] == []
    attachments = oci.resolve_image(source, APP_REFERENCE).attachments
    assert sorted(attachment.digest for attachment in attachments) == sorted([SBOM.digest, SCAN_REPORT.digest])


def test_signature_created_in_the_mirror_is_not_overwritten(target):
    signature_tag = f"{FIRST_REFERRERS_TAG}.sig"
    signature_path = f"app/manifests/{signature_tag}"
    mirror_signature = SECOND_IMAGE.raw + b" "
    target.push_images({APP: FIRST_IMAGE, "gcr.io/app:2": SECOND_IMAGE})
    target.send_direct_request("PUT", signature_path, mirror_signature, {"Content-Type": SECOND_IMAGE.media_type})
    target.push_images({APP: FIRST_IMAGE, f"gcr.io/app:{signature_tag}": create_random_image("upstream signature")})
    assert target.send_direct_request("GET", signature_path) == mirror_signature
