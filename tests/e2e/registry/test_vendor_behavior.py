"""Harbor, GitLab, Quay and Podman. The proxy fakes each registry's behavior in front of distribution."""

import base64
import json
import re

import pytest

from sealift import oci
from sealift.config.site import RegistryCredentials
from sealift.mirror.private_registry import PrivateRegistry
from sealift.supply import check_pull_access
from tests.support.fault_proxy import Response, build_error_response
from tests.support.images import (
    build_referrer,
    compute_sha256,
    create_random_image,
    create_random_index,
    create_random_layer,
)

APP = "gcr.io/app:1"
APP_REFERENCE = oci.Reference.parse(APP)
INDEX = create_random_index(1)
SBOM = build_referrer(INDEX)
SIGNATURE_TAG = f"{INDEX.digest.replace(':', '-')}.sig"
SIGNED_INDEX = {APP: INDEX, f"gcr.io/app:{SIGNATURE_TAG}": create_random_image("signature")}
READ_MANIFEST = "^(HEAD|GET) .*/manifests/"


def block_existing_manifest(request):
    """Respond as Harbor does with signature or vulnerability enforcement."""
    response = request.forward()
    return build_error_response(412, "PROJECTPOLICYVIOLATION") if response.status == 200 else response


def test_harbor_412_means_that_the_manifest_exists(target, proxy):
    proxy.add_rule(READ_MANIFEST, block_existing_manifest)
    pins, source = target.create_source(SIGNED_INDEX)
    assert target.find_missing_images(pins) == pins
    target.push_pins(pins, source)
    proxy.requests.clear()
    assert target.find_missing_images(pins) == []
    assert target.find_missing_attachments(pins) == []
    assert target.create_client().has_access(target.mirror.get_destination(APP_REFERENCE))
    summary = target.push_pins(pins, None)
    assert (summary.changed, summary.notes) == ((), ())
    assert proxy.find_write_requests() == []

    target.delete_manifest("app", "1")
    target.push_pins(pins, source)
    target.assert_serves("app:1", INDEX)


def test_harbor_tag_with_a_hidden_digest_is_not_moved(target, proxy):
    new_image = create_random_image(2)
    proxy.add_rule(READ_MANIFEST, block_existing_manifest)
    target.push_images({APP: INDEX})
    (note,) = target.push_images({APP: new_image}).notes
    assert "app:1 is not moved" in note
    target.assert_serves("app:1", INDEX)
    target.assert_serves(f"app:{oci.get_permanent_tag(new_image.digest)}", new_image)


def test_harbor_source_that_blocks_an_attachment_causes_a_warning_and_an_image_an_error(upstream, proxy):
    source = upstream.publish_images(SIGNED_INDEX)
    proxy.add_rule(f"{READ_MANIFEST}{SIGNATURE_TAG}", block_existing_manifest)
    pin = oci.resolve_image(source, APP_REFERENCE)
    assert pin.attachments == ()
    assert SIGNATURE_TAG in pin.warnings[0]
    proxy.add_rule(READ_MANIFEST, block_existing_manifest)
    with pytest.raises(oci.OciError) as caught:
        oci.resolve_image(source, APP_REFERENCE)
    assert caught.value.code == "manifest-blocked"


def test_gitlab_referrers_tag_that_resolves_to_the_subject_is_ignored(upstream, target, proxy):
    def resolve_tag_as_digest(request):
        request.path = request.path.replace("sha256-", "sha256:")
        return request.forward()

    proxy.add_rule(rf"{READ_MANIFEST}sha256-\w{{64}}$", resolve_tag_as_digest)
    assert oci.resolve_image(upstream.publish_images({APP: INDEX}), APP_REFERENCE).attachments == ()
    target.push_images({APP: INDEX, None: SBOM})
    referrers_index = target.send_direct_request("GET", f"app/manifests/{INDEX.digest.replace(':', '-')}")
    assert [entry["digest"] for entry in json.loads(referrers_index)["manifests"]] == [SBOM.digest]


def test_quay_upload_resumes_at_its_exclusive_range(target, proxy):
    def report_exclusive_range(request):
        response = request.forward()
        response.headers["Range"] = f"bytes=0-{int(response.headers['Range'].removeprefix('0-')) + 1}"
        return response

    layer = create_random_layer("large", 500_000)
    image = create_random_image(1, 0, [layer])
    proxy.add_rule(f"^PUT .*={compute_sha256(layer)}", lambda request: request.forward_truncated(400_000), max_count=1)
    proxy.add_rule("^GET .*/uploads/", report_exclusive_range)
    target.push_images({APP: image})
    assert [request.size for request in proxy.find_requests("^PATCH")] == [len(layer) - 400_000]
    target.assert_serves("app:1", image)


def test_quay_repository_that_is_private_to_the_push_account_is_reported(target, proxy):
    pins, source = target.create_source({APP: INDEX, "gcr.io/new:1": INDEX})
    target.push_pins(pins, source)
    credentials = RegistryCredentials(username="puller", password="password")
    registry = PrivateRegistry(url=target.mirror.url, plain_http=True, pull_credentials=credentials)
    assert check_pull_access(pins, registry) is None
    proxy.add_rule("/new/", build_error_response(401, "UNAUTHORIZED"))
    finding = check_pull_access(pins, registry)
    assert finding.code == "pull-access-denied"
    assert finding.message.endswith(f"pull from {target.mirror.url}/new")


def test_podman_logins_for_two_paths_of_one_registry_are_both_used(target, proxy, tmp_path):
    tokens = {team: base64.b64encode(f"{team}:password".encode()).decode() for team in ("red", "blue")}

    def require_team_credentials(request):
        match = re.search("/(red|blue)/", request.path)
        if not match or request.headers.get("Authorization") == f"Basic {tokens[match[1]]}":
            return None
        return Response(401, headers={"WWW-Authenticate": 'Basic realm="registry"'})

    proxy.add_rule("", require_team_credentials)
    (tmp_path / "containers").mkdir()
    auth_entries = {f"{target.mirror.url}/{team}": {"auth": token} for team, token in tokens.items()}
    (tmp_path / "containers/auth.json").write_text(json.dumps({"auths": auth_entries}))
    images = {f"gcr.io/{team}/app:1": INDEX for team in tokens}
    target.push_images(images)
    target.assert_serves_all(images)
