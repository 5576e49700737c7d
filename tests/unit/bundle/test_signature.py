"""Signing a bundle, and opening it with a trusted key."""

from pathlib import Path

import pytest

from sealift.bundle.store import open_bundles
from tests.support.bundle_projects import (
    EC_KEY_OPTIONS,
    create_key_pair,
    list_locations,
    raises_error_code,
    read_members,
    remove_sidecar_files,
    repack_bundle,
    run_openssl,
    run_sealift,
    write_contents,
)
from tests.support.images import compute_sha256

BUNDLE_PATH = Path("prod.tar")
SIGNATURE_PATH = Path("prod.tar.sha256.sig")
LAYER = b"layer"


def create_bundle(*options):
    write_contents({"example.com/app:1": [LAYER]})
    run_sealift("bundle", "--no-kit", *options)


def get_blob_member_name(content):
    return f"blobs/sha256/{compute_sha256(content).removeprefix('sha256:')}"


@pytest.mark.parametrize("algorithm_options", [EC_KEY_OPTIONS, ("RSA",)], ids=["ECDSA", "RSA"])
def test_signature_is_deterministic_and_accepted_by_openssl_and_verify(algorithm_options):
    private_key, public_key = create_key_pair("trusted", algorithm_options)
    create_bundle("--sign", private_key)
    first_bundle = BUNDLE_PATH.read_bytes()
    first_signature = SIGNATURE_PATH.read_bytes()
    assert "OK" in run_openssl(
        "dgst", "-sha256", "-verify", public_key, "-signature", SIGNATURE_PATH, "prod.tar.sha256"
    )

    create_bundle("--sign", private_key)
    assert BUNDLE_PATH.read_bytes() == first_bundle
    assert SIGNATURE_PATH.read_bytes() == first_signature
    assert "signed by the owner of trusted.pub" in run_sealift("verify", BUNDLE_PATH, "--key", public_key)

    remove_sidecar_files(BUNDLE_PATH)
    assert "signed by the owner of trusted.pub" in run_sealift("verify", BUNDLE_PATH, "--key", public_key)


def test_encrypted_key_requires_password_variable(monkeypatch):
    private_key, public_key = create_key_pair("trusted")
    run_openssl("pkey", "-in", private_key, "-aes256", "-passout", "pass:test password", "-out", "encrypted.key")
    with raises_error_code("signing-key-password-invalid") as raised:
        create_bundle("--sign", "encrypted.key")
    assert "SEALIFT_KEY_PASSWORD" in raised.value.findings[0].hint

    monkeypatch.setenv("SEALIFT_KEY_PASSWORD", "test password")
    create_bundle("--sign", "encrypted.key")
    assert "signed by the owner of trusted.pub" in run_sealift("verify", BUNDLE_PATH, "--key", public_key)


def test_bundle_rejects_unsupported_key_type():
    private_key, _ = create_key_pair("edwards", ("ED25519",))
    with raises_error_code("signing-key-unsupported"):
        create_bundle("--sign", private_key)


def test_trusted_key_rejects_bundle_signed_with_another_key():
    _, trusted_key = create_key_pair("trusted")
    other_private_key, _ = create_key_pair("other")
    create_bundle("--sign", other_private_key)
    with raises_error_code("bundle-signature-invalid") as raised:
        open_bundles(BUNDLE_PATH, trusted_key)
    assert "trusted.pub" in raised.value.message

    with raises_error_code("bundle-checksums-signature-invalid") as raised:
        run_sealift("verify", BUNDLE_PATH, "--key", trusted_key)
    assert list_locations(raised.value) == ["prod.tar.sha256"]


def test_verify_rejects_private_key_as_trusted_key():
    private_key, _ = create_key_pair("trusted")
    create_bundle("--sign", private_key)
    with raises_error_code("trusted-key-invalid"):
        run_sealift("verify", BUNDLE_PATH, "--key", private_key)


def test_trusted_key_rejects_unsigned_bundle_that_replaced_signed_one():
    private_key, public_key = create_key_pair("trusted")
    create_bundle("--sign", private_key)
    create_bundle()
    assert not SIGNATURE_PATH.exists()
    with raises_error_code("bundle-unsigned"):
        open_bundles(Path(), public_key)


@pytest.mark.parametrize(
    ("member_name", "edit_content", "expected_code"),
    [
        ("project/__main__.py", lambda _: b"changed", "bundle-member-corrupt"),
        ("project/__main__.py", lambda _: None, "bundle-member-removed"),
        ("install.sh", lambda _: b"added", "bundle-member-added"),
        (get_blob_member_name(b"new"), lambda _: b"new", "bundle-member-added"),
        (get_blob_member_name(LAYER), lambda _: None, "bundle-member-removed"),
        ("index.json", lambda content: content.replace(b"app:1", b"app:2"), "bundle-index-altered"),
        ("sealift.json", lambda content: content + b" ", "bundle-signature-invalid"),
        ("sealift.json.sig", lambda _: None, "bundle-unsigned"),
    ],
)
def test_trusted_key_rejects_altered_bundle(member_name, edit_content, expected_code):
    private_key, public_key = create_key_pair("trusted")
    create_bundle("--sign", private_key)
    repack_bundle(BUNDLE_PATH, {})
    open_bundles(BUNDLE_PATH, public_key)  # Repacking alone is accepted.

    repack_bundle(BUNDLE_PATH, {member_name: edit_content(read_members(BUNDLE_PATH).get(member_name))})
    with raises_error_code(expected_code) as raised:
        open_bundles(BUNDLE_PATH, public_key)
    if not member_name.startswith("sealift.json"):
        assert member_name in raised.value.message
