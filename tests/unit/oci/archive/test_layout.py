"""Blob paths in an OCI layout."""

from sealift import oci


def test_blob_path_round_trips():
    assert oci.get_blob_path("sha256:ab") == "blobs/sha256/ab"
    assert oci.parse_blob_path("blobs/sha256/ab") == "sha256:ab"


def test_path_outside_blobs_has_no_digest():
    assert oci.parse_blob_path("project/blobs/sha256/ab") is None
