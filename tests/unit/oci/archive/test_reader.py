"""Reading valid and malformed archives."""

import gzip
import json
import tarfile
from compression import zstd

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sealift import oci
from sealift.core.errors import SealiftError
from tests.support.images import (
    build_docker_save_files,
    build_layout_files,
    build_tar,
    compute_sha256,
    create_random_image,
    create_random_index,
    create_random_layer,
    get_hex_digest,
    write_layout,
)

BASE_LAYER = create_random_layer("base")
FIRST_IMAGE = create_random_image(1, base_layers=[BASE_LAYER])
SECOND_IMAGE = create_random_image(2, base_layers=[BASE_LAYER])
INDEX = create_random_index(3, attested=True)
LAYOUT_FILES = build_layout_files({"gcr.io/a:1": FIRST_IMAGE})
LAYOUT_TAR = build_tar(LAYOUT_FILES)
LAYOUT_DIGESTS = {"gcr.io/a:1": FIRST_IMAGE.digest}
DOCKER_SAVE_FILES = build_docker_save_files({"gcr.io/a:1": FIRST_IMAGE, "busybox:1": SECOND_IMAGE})
CYCLIC_INDEX = json.dumps({"schemaVersion": 2, "manifests": [{"digest": FIRST_IMAGE.digest, "size": 1}]}).encode()

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def read_verified_digests(path):
    """Verify every blob of the archive, and return the digest of each image by name."""
    with oci.open_archive(path) as archive:
        pins = [oci.resolve_image(archive, image) for image in archive.list_images()]
        for pin in pins:
            for blob in [*manifest.blobs for manifest in oci.get_pinned_manifests(archive, pin)]:
                list(oci.verify_chunks(archive.read_blob(pin.reference, blob), blob, pin.source))
        return {pin.source: pin.digest for pin in pins}


def build_tar_header(name, **fields):
    entry = tarfile.TarInfo(name)
    for field_name, value in fields.items():
        setattr(entry, field_name, value)
    return entry.tobuf(tarfile.GNU_FORMAT)


def build_tar_with_manifest(raw_manifest, digest=None):
    digest = digest or compute_sha256(raw_manifest)
    annotations = {"org.opencontainers.image.ref.name": "gcr.io/a:1"}
    index = {"manifests": [{"digest": digest, "size": len(raw_manifest), "annotations": annotations}]}
    return build_tar({"index.json": json.dumps(index).encode(), f"blobs/sha256/{get_hex_digest(digest)}": raw_manifest})


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("archives") / "My App.tar"

    def write(content):
        path.write_bytes(content)
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        LAYOUT_TAR,
        gzip.compress(LAYOUT_TAR),
        zstd.compress(LAYOUT_TAR),
        zstd.compress(LAYOUT_TAR[:999]) + zstd.compress(LAYOUT_TAR[999:]),
        build_tar({f"./{name}": content for name, content in LAYOUT_FILES.items()}),
    ],
    ids=["tar", "gzip", "zstd", "zstd with two frames", "names with ./"],
)
def test_layout_is_read_from_a_file(write_file, content):
    assert read_verified_digests(write_file(content)) == LAYOUT_DIGESTS


def test_layout_is_read_from_a_directory(tmp_path):
    assert read_verified_digests(write_layout(tmp_path / "layout", {"gcr.io/a:1": FIRST_IMAGE})) == LAYOUT_DIGESTS


def test_layout_is_read_from_parts(tmp_path):
    part_size = 7001
    for part_number, start in enumerate(range(0, len(LAYOUT_TAR), part_size), 1):
        (tmp_path / f"a.tar.{part_number:03}").write_bytes(LAYOUT_TAR[start : start + part_size])
    assert read_verified_digests(oci.find_parts(tmp_path / "a.tar.002")) == LAYOUT_DIGESTS


def test_legacy_docker_save_with_linked_layers_is_read(write_file):
    assert DOCKER_SAVE_FILES["1-0/layer.tar"] == "../0-0/layer.tar"
    digests = read_verified_digests(write_file(build_tar(DOCKER_SAVE_FILES)))
    assert list(digests) == ["gcr.io/a:1", "docker.io/library/busybox:1"]


@pytest.mark.parametrize(("file_name", "encode"), [("My App.tar", bytes), ("My App.tar.zst", zstd.compress)])
def test_unnamed_image_is_named_after_the_file(tmp_path, file_name, encode):
    path = tmp_path / file_name
    path.write_bytes(encode(build_tar(build_layout_files({"v1": FIRST_IMAGE, None: SECOND_IMAGE}))))
    assert list(read_verified_digests(path)) == ["localhost/my-app:v1", f"localhost/my-app@{SECOND_IMAGE.digest}"]


def test_single_image_is_available_under_every_given_name(write_file):
    names = [oci.Reference.parse("own.test/app:7"), oci.Reference.parse("own.test/alias:1")]
    archive = oci.open_archive(write_file(LAYOUT_TAR), *names)
    for name in names:
        assert oci.resolve_image(archive, name).digest == FIRST_IMAGE.digest


def test_archive_with_several_images_has_no_aliases(write_file):
    name = oci.Reference.parse("own.test/app:7")
    archive = oci.open_archive(write_file(build_tar(DOCKER_SAVE_FILES)), name)
    with pytest.raises(oci.NotFoundError, match=r"own\.test/app:7.*gcr\.io/a:1") as caught:
        oci.resolve_image(archive, name)
    assert caught.value.code == "image-not-found"


def test_name_with_another_digest_is_not_an_alias(write_file):
    name = oci.Reference.parse(f"gcr.io/a:1@{SECOND_IMAGE.digest}")
    archive = oci.open_archive(write_file(LAYOUT_TAR), name)
    with pytest.raises(oci.NotFoundError):
        oci.resolve_image(archive, name)


# By case: a function that builds the archive, the error code, and a value that the message must contain.
MALFORMED_ARCHIVES = {
    "empty": (lambda: b"", "archive-not-tar", ""),
    "text": (lambda: b"hello" * 999, "archive-not-tar", ""),
    "no images": (lambda: build_tar({"a": b""}), "archive-no-images", "index.json"),
    "truncated in a file": (lambda: LAYOUT_TAR[:5000], "archive-truncated", ""),
    "truncated between files": (lambda: LAYOUT_TAR[:1024], "archive-truncated", "1024"),
    "truncated gzip": (lambda: gzip.compress(LAYOUT_TAR)[:-9], "archive-stream-corrupt", "gzip"),
    "truncated zstd": (lambda: zstd.compress(LAYOUT_TAR)[:-9], "archive-stream-corrupt", "zstd"),
    "corrupt zstd": (lambda: b"\x28\xb5\x2f\xfd" + b"\xff" * 99, "archive-stream-corrupt", "zstd"),
    "2 GiB zstd window": (lambda: b"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00", "archive-stream-corrupt", "memory"),
    "parent path": (lambda: build_tar({"a/../../x": b""} | LAYOUT_FILES), "archive-path-traversal", "a/../../x"),
    "absolute path": (lambda: build_tar({"/x": b""} | LAYOUT_FILES), "archive-path-traversal", "/x"),
    "link to outside": (lambda: build_tar({"a/x": "../../x"} | LAYOUT_FILES), "archive-path-traversal", "../../x"),
    "link cycle": (lambda: build_tar({"a": "b", "b": "a"} | LAYOUT_FILES), "archive-link-cycle", ""),
    "duplicate name": (lambda: build_tar_header("index.json") + LAYOUT_TAR, "archive-duplicate-member", "index.json"),
    "pipe": (lambda: build_tar_header("x", type=tarfile.FIFOTYPE) + LAYOUT_TAR, "archive-special-file", ""),
    "negative size": (lambda: build_tar_header("x", size=-512) + LAYOUT_TAR, "archive-not-tar", ""),
    "huge header": (
        lambda: build_tar_header("x", type=tarfile.XHDTYPE, size=1 << 40) + LAYOUT_TAR,
        "archive-not-tar",
        "1 MiB",
    ),
    "header chain": (lambda: build_tar_header("x", type=tarfile.XHDTYPE) * 3000 + LAYOUT_TAR, "archive-not-tar", ""),
    "index cycle": (lambda: build_tar_with_manifest(CYCLIC_INDEX, FIRST_IMAGE.digest), "manifest-digest-mismatch", ""),
    "huge manifest": (
        lambda: build_tar_with_manifest(FIRST_IMAGE.raw + b" " * (4 << 20)),
        "manifest-too-large",
        "4 MiB",
    ),
    "deep JSON": (lambda: build_tar_with_manifest(b"[" * 100_000), "json-malformed", ""),
    "schema 1": (lambda: build_tar_with_manifest(b'{"schemaVersion": 1}'), "manifest-schema-unsupported", "1"),
    "path as digest": (lambda: build_tar_with_manifest(b"{}", "sha256:x/../y"), "json-malformed", "sha256:x/../y"),
    "invalid name": (lambda: build_tar(build_layout_files({"gcr.io/\x1b[2J": FIRST_IMAGE})), "image-name-invalid", ""),
    "name with another digest": (
        lambda: build_tar(build_layout_files({f"gcr.io/a@{SECOND_IMAGE.digest}": FIRST_IMAGE})),
        "archive-digest-conflict",
        FIRST_IMAGE.digest,
    ),
    "dangling layer link": (
        lambda: build_tar(DOCKER_SAVE_FILES | {"0-0/layer.tar": "nowhere"}),
        "archive-member-missing",
        "0-0/layer.tar",
    ),
    "later format": (
        lambda: build_tar({"index.json": b'{"annotations":{"dev.sealift.format":"2"}}'}),
        "archive-format-unsupported",
        "2",
    ),
    "gzip bomb": (lambda: gzip.compress(bytes(8 << 20)) * 1000, "archive-compression-ratio", "100"),
    "zstd bomb": (lambda: zstd.compress(bytes(8 << 20)) * 1000, "archive-compression-ratio", "100"),
}


@pytest.mark.parametrize("case", MALFORMED_ARCHIVES)
def test_malformed_archive_is_rejected_with_its_path(write_file, case):
    build_content, expected_code, expected_value = MALFORMED_ARCHIVES[case]
    path = write_file(build_content())
    with pytest.raises(SealiftError) as caught:
        read_verified_digests(path)
    assert caught.value.code == expected_code
    assert expected_value in caught.value.message
    assert caught.value.findings[0].location.startswith(str(path))
    assert "\x1b" not in str(caught.value)


def test_link_to_outside_the_layout_directory_is_rejected(tmp_path):
    layout = write_layout(tmp_path / "layout", {"gcr.io/a:1": FIRST_IMAGE})
    blob_path = layout / "blobs" / "sha256" / get_hex_digest(compute_sha256(BASE_LAYER))
    blob_path.symlink_to(blob_path.rename(tmp_path / "outside"))
    with pytest.raises(oci.CorruptContentError) as caught:
        read_verified_digests(layout)
    assert caught.value.code == "archive-path-traversal"


@deterministic
@given(offset=st.integers(0, len(LAYOUT_TAR) - 1), replacement=st.binary(max_size=3), truncate=st.booleans())
def test_corruption_at_any_offset_is_rejected_or_changes_no_image(write_file, offset, replacement, truncate):
    remainder = b"" if truncate else LAYOUT_TAR[offset + len(replacement) :]
    try:
        digests = read_verified_digests(write_file(LAYOUT_TAR[:offset] + replacement + remainder))
    except SealiftError:
        return
    assert set(digests.values()) <= {FIRST_IMAGE.digest}


def generate_mutations(document):
    """Return a strategy for `document` with one value replaced."""
    replacements = st.sampled_from([None, True, -1, 1.5, "", "x", [], [None], {}, {"a": 1}])
    if isinstance(document, dict) and document:
        return replacements | st.one_of(
            generate_mutations(value).map(lambda mutated_value, key=key: document | {key: mutated_value})
            for key, value in document.items()
        )
    if isinstance(document, list) and document:
        return replacements | generate_mutations(document[0]).map(lambda mutated_element: [mutated_element])
    return replacements


def generate_mutated_json(raw_document):
    return generate_mutations(json.loads(raw_document)).map(lambda document: json.dumps(document).encode())


def generate_mutated_archives(files, name):
    return generate_mutated_json(files[name]).map(lambda content: build_tar(files | {name: content}))


@deterministic
@given(
    generate_mutated_archives(LAYOUT_FILES, "index.json")
    | generate_mutated_archives(DOCKER_SAVE_FILES, "manifest.json")
    | (generate_mutated_json(FIRST_IMAGE.raw) | generate_mutated_json(INDEX.raw)).map(build_tar_with_manifest)
)
def test_json_of_any_shape_yields_images_or_a_sealift_error(write_file, content):
    try:
        digests = read_verified_digests(write_file(content))
    except SealiftError as error:
        assert error.code  # noqa: PT017 (both outcomes are valid)
        return
    for digest in digests.values():
        assert digest.startswith("sha256:")
