"""Issues certificates from a private certificate authority."""

import datetime
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass(frozen=True)
class TlsIdentity:
    """A private key and its certificate, with the PEM files that contain them."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    key_file: Path
    certificate_file: Path


def issue_certificate(
    path_stem: Path, issuer: TlsIdentity | None = None, host_names: Sequence[str] = ()
) -> TlsIdentity:
    """Write `<path_stem>.key` and `<path_stem>.pem`.

    With an `issuer`, the certificate is for a server on loopback or at `host_names`. Without one, it is a new
    self-signed CA.
    """
    key = ec.generate_private_key(ec.SECP256R1())
    is_authority = issuer is None
    signing_key = issuer.key if issuer else key
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"sealift sandbox {path_stem.name}")])
    valid_from = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
    loopback_names = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    key_usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_authority,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        x509.CertificateBuilder(
            issuer_name=issuer.certificate.subject if issuer else subject,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=valid_from,
            not_valid_after=valid_from + datetime.timedelta(days=365),
        )
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(key_usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()), critical=False)
        .add_extension(x509.SubjectAlternativeName([*loopback_names, *map(x509.DNSName, host_names)]), critical=False)
        .sign(signing_key, hashes.SHA256())
    )
    identity = TlsIdentity(key, certificate, path_stem.with_suffix(".key"), path_stem.with_suffix(".pem"))
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    identity.key_file.touch(0o600)
    identity.key_file.write_bytes(key_pem)
    identity.certificate_file.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    return identity
