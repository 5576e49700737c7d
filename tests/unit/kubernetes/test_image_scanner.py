"""The scanner finds references in any string and any split form, and its edits change nothing else."""

import json
import time

import pytest

from sealift.core.errors import SealiftError
from sealift.kubernetes.images.mention import Certainty
from sealift.kubernetes.images.scanner import apply_edits, find_data_mentions, find_manifest_mentions
from sealift.oci import Reference

DIGEST = "sha256:" + "d" * 64
OTHER_DIGEST = "sha256:" + "e" * 64


def list_candidates(data):
    """Return the image and certainty of each mention that `sealift lock` would look up or report."""
    mentions = find_data_mentions(data)
    return [(mention.image, mention.certainty.name) for mention in mentions if mention.certainty != Certainty.UNLIKELY]


def redirect_all(data):
    mentions = [mention for mention in find_data_mentions(data) if mention.certainty != Certainty.UNLIKELY]
    addresses = [f"m.test/p/{Reference.parse(mention.image).repository}@{DIGEST}" for mention in mentions]
    edits = [*mention.list_edits(address) for mention, address in zip(mentions, addresses, strict=True)]
    return apply_edits(data, edits)


@pytest.mark.parametrize(
    ("data", "image", "certainty"),
    [
        ({"args": ["--helper=ghcr.io/ci/step:5"]}, "ghcr.io/ci/step:5", "LIKELY"),
        ({"args": ["--sidecar-image", "busybox:musl"]}, "busybox:musl", "LIKELY"),
        ({"env": [{"name": "RELATED_IMAGE_CACHE", "value": "memcached:1"}]}, "memcached:1", "LIKELY"),
        ({"params": [{"name": "builder-image", "default": "ci/builder"}]}, "ci/builder", "LIKELY"),
        ({"script": "run ${TOOL:-ghcr.io/ci/tool:2} now"}, "ghcr.io/ci/tool:2", "LIKELY"),
        ({"text": r"first\nghcr.io/ci/tool:2."}, "ghcr.io/ci/tool:2", "LIKELY"),
        ({"storageUri": "oci://corp.test:5000/models/a:1"}, "corp.test:5000/models/a:1", "LIKELY"),
        ({"storageUri": "oci+fetch://ghcr.io/models/a:1"}, "ghcr.io/models/a:1", "LIKELY"),
        ({"anything": f"ci/tool@{DIGEST}"}, f"ci/tool@{DIGEST}", "LIKELY"),
        ({"anything": "nvcr.io/ci/tool"}, "nvcr.io/ci/tool", "LIKELY"),
        ({"images": {"cache": "redis:7"}}, "redis:7", "LIKELY"),
        ({"step": {"image": "ubuntu", "script": "true"}}, "ubuntu", "LIKELY"),
        ({"machine": {"image": "ubuntu"}}, "ubuntu", "POSSIBLE"),
        ({"anything": "nginx:1.27"}, "nginx:1.27", "POSSIBLE"),
        ({"script": "pull ghcr.io/ci/tool:${VERSION}"}, "ghcr.io/ci/tool", "INCOMPLETE"),
        ({"image": "ci/tool:v{{ inputs.version }}"}, "ci/tool", "INCOMPLETE"),
        ({"image": {"repository": "ci/tool", "tag": ""}}, "ci/tool", "INCOMPLETE"),
        ({"imageRegistry": "gcr.io/team"}, "gcr.io/team", "INCOMPLETE"),
    ],
)
def test_reference_is_found(data, image, certainty):
    assert list_candidates(data) == [(image, certainty)]


@pytest.mark.parametrize(
    "data",
    [
        {"url": "https://ghcr.io/ci/tool:2"},
        {"address": "redis:6379", "peer": "team-a/cache:8080", "listen": "0.0.0.0:80", "time": "12:30"},
        {"user": "system:serviceaccount:a:b", "taint": "nvidia.com/gpu:NoSchedule"},
        {"imagePullPolicy": "always", "imagePullSecrets": [{"name": "vendor"}], "image": "static/logo.png"},
        {"description": "For example ghcr.io/ci/tool:2", "config": "# image: ghcr.io/ci/tool:2\nlevel: 1"},
        {"image": "$(params.image)", "baseImage": "${REGISTRY}/ci/tool:2", "images": ["ghcr.io/ci/*", "!*:latest"]},
        {"IMAGE_REGISTRY_AUTH": "admin:hunter"},
        {"model": "lab/chat-8b", "mediaType": "application/json"},
    ],
)
def test_other_text_is_no_candidate(data):
    assert list_candidates(data) == []


@pytest.mark.parametrize(
    ("fields", "expected_fields"),
    [
        ({"repository": "quay.io/a/b", "tag": "1"}, {"repository": "m.test/p/a/b", "tag": f"1@{DIGEST}"}),
        ({"repository": "quay.io/a/b", "tag": 1}, {"repository": "m.test/p/a/b", "tag": 1}),
        (
            {"registry": "quay.io", "repository": "a/b", "tag": "1", "digest": OTHER_DIGEST},
            {"registry": "m.test", "repository": "p/a/b", "tag": "1", "digest": DIGEST},
        ),
        (
            {"repository": "nvcr.io/a", "image": "b", "version": "v1"},
            {"repository": "m.test/p/a", "image": "b", "version": DIGEST},
        ),
        ({"registry": "quay.io", "image": "a/b:1"}, {"registry": "m.test", "image": f"p/a/b:1@{DIGEST}"}),
        (["--job-image=quay.io/a/b", "--job-tag", "1"], ["--job-image=m.test/p/a/b", "--job-tag", f"1@{DIGEST}"]),
        (
            [{"name": "JOB_IMAGE", "value": "quay.io/a/b"}, {"name": "JOB_IMAGE_TAG", "value": "1"}],
            [{"name": "JOB_IMAGE", "value": "m.test/p/a/b"}, {"name": "JOB_IMAGE_TAG", "value": f"1@{DIGEST}"}],
        ),
        ({"baseImage": "quay.io/a/b", "version": "v1"}, {"baseImage": "m.test/p/a/b", "version": "v1"}),
        ({"proxyImage": "a/b", "proxyImageTag": "1"}, {"proxyImage": "m.test/p/a/b", "proxyImageTag": f"1@{DIGEST}"}),
    ],
)
def test_split_reference_is_redirected(fields, expected_fields):
    assert redirect_all({"component": fields}) == {"component": expected_fields}


def test_three_fields_need_two_path_segments_in_the_mirror():
    (mention,) = find_data_mentions({"registry": "quay.io", "repository": "a", "image": "b", "tag": "1"})
    with pytest.raises(SealiftError) as caught:
        list(mention.list_edits(f"m.test/a-b@{DIGEST}"))
    assert caught.value.code == "mirror-name-too-short"


def test_embedded_yaml_keeps_all_other_text():
    template = "# größe\nimage:\n  repository: %s  # main\n  tag: '%s'\nscript: |\n  run %s\n"
    text = template % ("quay.io/a/b", "1", "quay.io/a/c:2")
    expected_text = template % ("m.test/p/a/b", f"1@{DIGEST}", f"m.test/p/a/c:2@{DIGEST}")
    assert redirect_all({"values": text}) == {"values": expected_text}


def test_embedded_json_stays_valid():
    text = json.dumps({"image": "a/b", "defaultImageVersion": "v2", "agent": {"repository": "quay.io/a/c", "tag": 3}})
    assert json.loads(redirect_all({"config": text})["config"]) == {
        "image": "m.test/p/a/b",
        "defaultImageVersion": "v2",
        "agent": {"repository": "m.test/p/a/c", "tag": 3},
    }


def test_only_the_defaults_of_a_crd_are_scanned():
    image_schema = {"description": "Like quay.io/a/doc:1", "example": "quay.io/a/doc:2", "default": "quay.io/a/b:1"}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "spec": {"versions": [{"schema": {"properties": {"image": image_schema}}}]},
    }
    assert [mention.image for mention in find_manifest_mentions(crd)] == ["quay.io/a/b:1"]


@pytest.mark.parametrize("fragment", ["a", "a/b:", "{{", "$(", "[", "image: a ", "--a "])
def test_repetitive_text_is_scanned_in_linear_time(fragment):
    start_seconds = time.process_time()
    list_candidates({"image": "image\n" + fragment * (100_000 // len(fragment))})
    assert time.process_time() - start_seconds < 3
