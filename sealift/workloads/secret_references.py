"""References from a Secret's values to the site's encrypted config, written as `${sealift:secrets.NAME}`."""

import base64
import re
from collections.abc import Iterator, Mapping

from pydantic import SecretStr

from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.fields import get_mapping
from sealift.kubernetes.kinds import SECRET, get_group_kind
from sealift.kubernetes.objects import KubernetesObject

SECRET_REFERENCE_PATTERN = re.compile(r"\$\{sealift:secrets\.([^{}\s]+)\}")
SECRET_VALUE_FIELDS = ("data", "stringData")


def find_undefined_secret_references(document: Document, secrets: Mapping[str, SecretStr]) -> Iterator[Finding]:
    """Yield a finding for each reference in the Secret `document` whose name is not in `secrets`."""
    if get_group_kind(document.data) != SECRET:
        return
    for field in SECRET_VALUE_FIELDS:
        for key, value in get_mapping(document.data, field).items():
            undefined_names = [name for name in SECRET_REFERENCE_PATTERN.findall(value) if name not in secrets]
            for name in undefined_names:
                message = f"the site has no secret {name}"
                hint = f"Run `pulumi config set --secret --path 'sealift:secrets[\"{name}\"]'`."
                yield document.create_finding((field, key), message, hint, code="undefined-secret")


def substitute_secret_references(manifest: KubernetesObject, secrets: Mapping[str, SecretStr]) -> None:
    """Replace the references in the Secret `manifest` in place, and wrap every value in `SecretStr`.

    All values move to `data`, because removing a key from `stringData` does not remove it from the live object.
    """
    encoded_values = {}
    for key, value in manifest.pop("data", {}).items():
        if SECRET_REFERENCE_PATTERN.search(value):
            encoded_values[key] = _substitute_and_encode(value, secrets)
        else:
            encoded_values[key] = "".join(value.split())
    for key, value in manifest.pop("stringData", {}).items():
        encoded_values[key] = _substitute_and_encode(value, secrets)
    if encoded_values:
        manifest["data"] = {key: SecretStr(value) for key, value in encoded_values.items()}


def _substitute_and_encode(text: str, secrets: Mapping[str, SecretStr]) -> str:
    plaintext = SECRET_REFERENCE_PATTERN.sub(lambda reference: secrets[reference[1]].get_secret_value(), text)
    return base64.b64encode(plaintext.encode()).decode()
