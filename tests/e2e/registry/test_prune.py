"""Which manifests a prune deletes from the real registry, given the records and the references."""

import json

import pytest

from sealift import oci
from sealift.core.errors import SealiftError
from sealift.prune.deletion_plan import create_deletion_plan, delete_manifests
from sealift.prune.records import RECORDS_REPOSITORY, RecordedImage, RecordOwner, read_records, write_record
from sealift.prune.references import ImageReferences
from tests.support.fault_proxy import Response
from tests.support.images import (
    build_index,
    build_referrer,
    create_random_image,
    create_random_index,
    create_random_layer,
)

OWNER = RecordOwner(project="sealift", stack="prod", cluster="uid-1")


def mirror_images(target, images):
    """Push and record `images`, and return their pins."""
    pins, source = target.create_source(images)
    target.push_pins(pins, source)
    write_record(target.create_client(), target.mirror, OWNER, pins)
    return pins


def plan_deletion(target, locked_pins=(), live_images=()):
    references = ImageReferences()
    for pin in locked_pins:
        references.add_image(RecordedImage.from_pin(pin, target.mirror))
    references.add_object({"spec": {"containers": [{"image": image} for image in live_images]}})
    client = target.create_client()
    recorded_images = [*record.images for record in read_records(client, target.mirror)[OWNER]]
    return create_deletion_plan(client, target.mirror, recorded_images, references)


def prune_images(target, **references):
    """Return the digests that a prune has deleted."""
    addresses = delete_manifests(target.create_client(), plan_deletion(target, **references))
    return {address.partition("@")[2] for address in addresses}


def put_manifest(target, tag, image):
    headers = {"Content-Type": image.media_type}
    assert target.send_direct_request("PUT", f"app/manifests/{tag}", image.raw, headers) is not None


def test_child_that_a_locked_index_shares_is_kept(target):
    shared_child = create_random_image("shared")
    old_child = create_random_image("old", platform="linux/arm64")
    old_index = build_index([shared_child, old_child])
    new_index = build_index([shared_child, create_random_image("new", platform="linux/arm64")])
    mirror_images(target, {"gcr.io/app:1": old_index})
    pins = mirror_images(target, {"gcr.io/app:2": new_index})

    assert prune_images(target, locked_pins=pins) == {old_index.digest, old_child.digest}
    target.assert_serves("app:2", new_index)
    assert plan_deletion(target, locked_pins=pins).images == []


def test_byte_count_excludes_layers_that_remain_and_counts_others_once(target):
    kept_layer, unused_layer = create_random_layer("kept"), create_random_layer("unused")
    old_images = [create_random_image(seed, base_layers=[kept_layer, unused_layer]) for seed in (1, 2)]
    mirror_images(target, {"gcr.io/app:1": old_images[0], "gcr.io/other:1": old_images[1]})
    pins = mirror_images(target, {"gcr.io/app:2": create_random_image(3, base_layers=[kept_layer])})

    unused_blobs = {*image.blobs.values() for image in old_images} - {kept_layer}
    assert plan_deletion(target, locked_pins=pins).byte_count == sum(map(len, unused_blobs))


def test_digest_is_kept_if_any_of_its_tags_is_locked(target):
    image = create_random_image(1)
    mirror_images(target, {"gcr.io/app:rc": image})
    pins = mirror_images(target, {"gcr.io/app:1": image})
    assert prune_images(target, locked_pins=pins) == set()


def test_image_with_a_tag_from_another_tool_is_kept(target):
    index = create_random_index(1)
    mirror_images(target, {"gcr.io/app:1": index})
    put_manifest(target, "audited", index)
    assert prune_images(target) == set()


def test_unrecorded_image_is_kept_with_the_child_that_it_shares(target):
    old_index = create_random_index(1)
    other_index = build_index(old_index.children[:1])
    mirror_images(target, {"gcr.io/app:1": old_index})
    target.push_images({"gcr.io/app:other": other_index})

    assert prune_images(target) == {old_index.digest, old_index.children[1].digest}
    target.assert_serves("app:other", other_index)


def test_pruned_image_that_another_tool_pushed_again_is_kept(target):
    image = create_random_image(1)
    mirror_images(target, {"gcr.io/app:1": image})
    assert prune_images(target) == {image.digest}
    put_manifest(target, "1", image)
    assert prune_images(target) == set()


@pytest.mark.parametrize("template", ["other.host/app:1", "--image=host.example/p/app:1", "host.example/app@{digest}"])
def test_image_that_a_live_object_names_is_kept(target, template):
    index = create_random_index(1)
    mirror_images(target, {"gcr.io/app:1": index})
    assert prune_images(target, live_images=[template.format(digest=index.digest)]) == set()


def test_attachments_are_deleted_only_with_their_image(target):
    old_image, new_image = create_random_image(1), create_random_image(2)
    old_sbom, new_sbom = build_referrer(old_image), build_referrer(new_image)
    mirror_images(target, {"gcr.io/app:1": old_image, None: old_sbom})
    (pin,) = mirror_images(target, {"gcr.io/app:2": new_image, None: new_sbom})

    deleted_digests = prune_images(target, live_images=[f"host.example/app@{new_image.digest}"])
    assert {old_image.digest, old_sbom.digest} <= deleted_digests
    assert [attachment.digest for attachment in pin.attachments] == [new_sbom.digest]
    assert oci.resolve_image(target.create_source_client(), pin.reference) == pin
    assert not any(old_image.digest[7:23] in tag for tag in target.list_tags("app"))


def test_tag_on_a_later_page_protects_its_image(target, proxy):
    image = create_random_image(1)
    mirror_images(target, {"gcr.io/app:1": image})
    put_manifest(target, "zz-audited", image)
    first_tags = target.list_tags("app")[:-1]
    headers = {"Link": f'</v2/{target.prefix}/app/tags/list?last={first_tags[-1]}&n=10>; rel="next"'}
    first_page = Response(200, headers=headers, body=json.dumps({"tags": first_tags}).encode())
    proxy.add_rule(r"GET .*/app/tags/list$", first_page)

    assert prune_images(target) == set()
    assert any("last=" in request.path for request in proxy.requests)


@pytest.mark.parametrize("status", [403, 404, 405])
def test_registry_that_forbids_deletion_is_reported(target, proxy, status):
    mirror_images(target, {"gcr.io/app:1": create_random_image(1)})
    proxy.add_rule("DELETE .*/manifests/", Response(status))
    with pytest.raises(SealiftError) as error:
        prune_images(target)
    assert error.value.code == "deletion-forbidden"


def test_interrupted_prune_leaves_no_index_without_children_and_resumes(target):
    index = create_random_index(1)
    mirror_images(target, {"gcr.io/app:1": index})
    assert next(delete_manifests(target.create_client(), plan_deletion(target))).endswith(index.digest)
    assert prune_images(target) == {child.digest for child in index.children}


def test_record_is_appended_only_when_the_images_change(target):
    images = [{"gcr.io/app:1": create_random_image(1)}, {"gcr.io/app:2": create_random_image(2)}]
    for index in (0, 0, 1, 0):
        mirror_images(target, images[index])
    records = read_records(target.create_client(), target.mirror)[OWNER]
    assert [record.images[0].tag for record in records] == ["1", "2", "1"]


def test_unreadable_record_is_an_error(target):
    target.push_images({f"gcr.io/{RECORDS_REPOSITORY}:{OWNER.tag_prefix}-1": create_random_image(1)})
    with pytest.raises(SealiftError) as error:
        read_records(target.create_client(), target.mirror)
    assert error.value.code == "mirror-record-invalid"
