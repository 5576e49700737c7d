"""Detection of credentials in the URLs of bundled project files."""

import re
from collections.abc import Iterator

from sealift.core.errors import Finding

_URL = re.compile(r"(?<![a-z0-9+.])(?P<scheme>[a-z][a-z0-9+.]*)://(?P<remainder>[^\s\"<>`]+)", re.IGNORECASE)
_DOWNLOAD_SCHEME = re.compile(r"(\w+\+)?(https?|s?ftps?|git|ssh|oci|socks\w*)")
_TOKEN_SCHEME = re.compile(r"(\w+\+)?https?")
# A reference to a value that is stored elsewhere: ${NAME}, $NAME, $(NAME), {name}, {{ name }} or %s.
_PLACEHOLDER = re.compile(r"\$\{[^{}]*\}|\$\([^()]*\)|\$[A-Z_][A-Z0-9_]*|\{[^{}]*\}+|%(\(\w+\))?[sv]")
_SECRET_PARAMETER = re.compile(
    r"[?&](?:(?:[\w-]*[_-])?(?:token|password|secret|signature)|sig|api[_-]?key)=(?P<value>[^&#',)]+)", re.IGNORECASE
)
_HINT_BY_FILE_NAME = {
    "requirements.txt": "Move the credentials to ~/.netrc, or write ${VARIABLE}, which pip expands.",
    "Pulumi.yaml": "Remove the credentials. For a backend, set PULUMI_BACKEND_URL or pass `sealift install --backend`.",
}
_DEFAULT_HINT = (
    "Remove the credentials. In a manifest, move the URL to a Secret and write ${sealift:secrets.NAME}. "
    "In a build context, you can list the file in .dockerignore."
)


def find_url_credentials(name: str, content: bytes, *, is_workload: bool) -> Iterator[Finding]:
    """Yield a finding for each line of the text file `name` that has a URL with literal credentials.

    If `is_workload` is true, connection strings such as `postgres://` are accepted: they configure the application,
    and must reach the cluster. Findings never contain any part of the URL but its scheme.
    """
    is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # PowerShell writes `pip freeze > FILE` as UTF-16.
    text = content.decode("utf-16" if is_utf16 else "utf-8", "replace")
    if "\0" in text or "://" not in text:
        return
    hint = _HINT_BY_FILE_NAME.get(name, _DEFAULT_HINT)
    for line_number, line in enumerate(text.split("\n"), start=1):
        for url in _URL.finditer(line):
            scheme = url["scheme"].lower()
            if is_workload and not _DOWNLOAD_SCHEME.fullmatch(scheme):
                continue
            secret_values = _find_secret_values(scheme, url["remainder"])
            if not all(_PLACEHOLDER.fullmatch(value) for value in secret_values):
                message = f"the {scheme}:// URL contains credentials, which the bundle would expose"
                yield Finding(f"{name}:{line_number}", message, hint, code="bundle-url-credentials")
                break


def _find_secret_values(scheme: str, remainder: str) -> Iterator[str]:
    """Yield the password or token, and the secret query values, from the `remainder` of a URL after `://`."""
    authority = re.split(r"[/?#]", remainder, maxsplit=1)[0]
    user_info = authority.rpartition("@")[0]
    if not _PLACEHOLDER.fullmatch(user_info):
        username, _, password = user_info.partition(":")
        if password and password != "x-oauth-basic":
            yield password
        elif username and _TOKEN_SCHEME.fullmatch(scheme):
            yield username  # Git hosts and package indexes accept a token as the user name.
    for parameter in _SECRET_PARAMETER.finditer(remainder):
        yield parameter["value"]
