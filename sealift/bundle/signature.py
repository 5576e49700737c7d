"""Signatures in the format of `openssl dgst -sha256 -sign`, which `cosign verify-blob` also accepts."""

import getpass
import os
import sys
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from sealift.core.errors import SealiftError

KEY_PASSWORD_VARIABLE = "SEALIFT_KEY_PASSWORD"

_CREATE_KEY_HINT = (
    "Create a key with `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out bundles.key`."
)

type Signer = Callable[[bytes], bytes]


def load_signer(key_path: Path) -> Signer:
    """Return a function that signs bytes with the ECDSA or RSA private key in the PEM file `key_path`.

    Signatures are deterministic, so signed bundles are reproducible. The password of an encrypted key comes from
    `SEALIFT_KEY_PASSWORD`, or else from a prompt. Raises `SealiftError` if the key cannot be used.
    """
    pem = key_path.read_bytes()
    is_encrypted = b"ENCRYPTED PRIVATE KEY" in pem or b",ENCRYPTED" in pem
    password = _read_key_password(key_path) if is_encrypted else None
    try:
        private_key = serialization.load_pem_private_key(pem, password)
    except ValueError, TypeError, UnsupportedAlgorithm:
        if is_encrypted:
            message = "the key's password is missing or wrong"
            hint = f"Set {KEY_PASSWORD_VARIABLE}."
            raise SealiftError(key_path, message, hint, code="signing-key-password-invalid") from None
        message = "the file is not a private key in OpenSSL's PEM format"
        raise SealiftError(key_path, message, _CREATE_KEY_HINT, code="signing-key-invalid") from None

    if isinstance(private_key, ec.EllipticCurvePrivateKey):
        return lambda content: private_key.sign(content, ec.ECDSA(hashes.SHA256(), deterministic_signing=True))
    if isinstance(private_key, rsa.RSAPrivateKey):
        return lambda content: private_key.sign(content, padding.PKCS1v15(), hashes.SHA256())
    message = f"the key's type is {type(private_key).__name__}; expected an ECDSA or RSA key"
    raise SealiftError(key_path, message, _CREATE_KEY_HINT, code="signing-key-unsupported")


def is_signature_valid(content: bytes, signature: bytes, public_key_path: Path) -> bool:
    """Return whether `signature` over `content` matches the public key in the PEM file `public_key_path`.

    Raises `SealiftError` if the file is unreadable, or is not an ECDSA or RSA public key.
    """
    public_key = _load_public_key(public_key_path)
    try:
        if isinstance(public_key, ec.EllipticCurvePublicKey):
            public_key.verify(signature, content, ec.ECDSA(hashes.SHA256()))
        else:
            public_key.verify(signature, content, padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        return False
    return True


def _read_key_password(key_path: Path) -> bytes | None:
    password = os.environ.get(KEY_PASSWORD_VARIABLE)
    if not password and sys.stdin.isatty():
        password = getpass.getpass(f"Password for {key_path}: ")
    return os.fsencode(password) if password else None


def _load_public_key(path: Path) -> ec.EllipticCurvePublicKey | rsa.RSAPublicKey:
    try:
        public_key = serialization.load_pem_public_key(path.read_bytes())
    except OSError as error:
        message = f"cannot read the trusted key: {error.strerror}"
        raise SealiftError(path, message, "Correct the key's path.", code="trusted-key-unreadable") from None
    except ValueError, UnsupportedAlgorithm:
        public_key = None
    if not isinstance(public_key, ec.EllipticCurvePublicKey | rsa.RSAPublicKey):
        raise SealiftError(
            path,
            "the file is not an ECDSA or RSA public key in PEM format",
            "Export the public key with `openssl pkey -in bundles.key -pubout -out bundles.pub`.",
            code="trusted-key-invalid",
        )
    return public_key
