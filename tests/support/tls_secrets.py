"""TLS Secrets with a self-signed certificate for given DNS names."""

import base64
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sealift.kubernetes.objects import create_object


def build_tls_secret(*dns_names, name="wildcard", namespace="knative-serving"):
    """Return the manifest of a TLS Secret whose certificate has the subject alternative names `dns_names`."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now, now + timedelta(days=1))
    builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, dns_names)), critical=False)
    encoding = serialization.Encoding.PEM
    files = {
        "tls.crt": builder.sign(key, hashes.SHA256()).public_bytes(encoding),
        "tls.key": key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    }
    data = {file_name: base64.b64encode(content).decode() for file_name, content in files.items()}
    return create_object("v1", "Secret", name, namespace, type="kubernetes.io/tls", data=data)
