"""Basic and bearer authentication. Credentials go only to the registry's origin and to the token service it names."""

import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

from sealift.core.formatting import sanitize_text
from sealift.http.client import Request, Response, Send
from sealift.http.redirect import with_redirects
from sealift.http.url import Origin, append_query
from sealift.oci.errors import AccessDeniedError, AuthenticationError, OciError
from sealift.oci.manifest import translate_parse_errors
from sealift.oci.registry.credentials import IDENTITY_TOKEN, Credentials

_MAX_HEADER_LENGTH = 8192
_MAX_REAUTHORIZATION_COUNT = 2  # A token can expire again while a large body is sent for the second time.
_DEFAULT_TOKEN_LIFETIME_SECONDS = 60
_TOKEN_RENEWAL_FRACTION = 0.8

_HTTP_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_QUOTED_TEXT = r'(?:[^"\\]|\\.)*+'
_LIST_ELEMENT_PATTERN = re.compile(rf'(?:[^,"]|"{_QUOTED_TEXT}")++')
_SCHEME_AND_PARAMETER_PATTERN = re.compile(
    rf"(?:(?P<scheme>{_HTTP_TOKEN})(?:\s+(?![\s=])|$))?"
    rf'(?:(?P<name>{_HTTP_TOKEN})\s*=\s*(?:"(?P<quoted>{_QUOTED_TEXT})"|(?P<unquoted>\S*)))?'
)

type CredentialsProvider = Callable[[], Credentials | None]
type _Scopes = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Challenge:
    """One challenge of a `WWW-Authenticate` header. The scheme and the parameter names are in lower case."""

    scheme: str
    parameters: dict[str, str] = field(default_factory=dict)


def parse_challenges(header: str) -> list[Challenge]:
    """Parse `WWW-Authenticate` by RFC 9110, in which commas separate both challenges and their parameters."""
    challenges: list[Challenge] = []
    for element in _LIST_ELEMENT_PATTERN.findall(header[:_MAX_HEADER_LENGTH]):
        match = _SCHEME_AND_PARAMETER_PATTERN.match(element.strip())
        if not match:
            continue
        if match["scheme"]:
            challenges.append(Challenge(match["scheme"].lower()))
        if match["name"] and challenges:
            value = re.sub(r"\\(.)", r"\1", match["quoted"]) if match["quoted"] else match["unquoted"]
            challenges[-1].parameters[match["name"].lower()] = value or ""
    return challenges


class _BearerToken(NamedTuple):
    authorization: str
    renewal_time: float


class Authenticator:
    """A thread-safe `Send` that authenticates after the first challenge, and from then on preemptively.

    A call raises `AuthenticationError` if the credentials are missing or wrong, and `AccessDeniedError` if the token
    service denies the request's scopes.
    """

    def __init__(self, send: Send, base_url: str, get_credentials: CredentialsProvider) -> None:
        self._send = send
        self._base_url = base_url
        self._origin = Origin.from_url(base_url)
        self._get_credentials = get_credentials
        self._challenge: Challenge | None = None
        self._authentication_error: AuthenticationError | None = None
        self._tokens: dict[_Scopes, _BearerToken] = {}
        self._token_locks: dict[_Scopes, threading.Lock] = defaultdict(threading.Lock)
        self._state_lock = threading.Lock()

    def __call__(self, request: Request) -> Response:
        if Origin.from_url(request.url) != self._origin:
            return self._send(request)
        authorization = self._get_authorization(request.scopes)
        response = self._send(request.with_authorization(authorization))
        for _ in range(_MAX_REAUTHORIZATION_COUNT):
            if response.status != 401:
                break
            challenge = _find_supported_challenge(response) or self._challenge
            if not challenge:
                break
            self._accept_challenge(challenge)
            rejected_authorization = authorization
            challenge_scopes = tuple(challenge.parameters.get("scope", "").split())
            authorization = self._get_authorization(request.scopes, rejected_authorization, challenge_scopes)
            if authorization == rejected_authorization:
                break
            response = self._send(request.with_authorization(authorization))
        return response

    def describe_user(self) -> str:
        """Return the user for messages: `user 'name'` or `an anonymous user`."""
        credentials = self._get_credentials()
        return f"user {credentials.username!r}" if credentials else "an anonymous user"

    def _accept_challenge(self, challenge: Challenge) -> None:
        """Only one thread tests the credentials, because a burst of wrong passwords can lock the account."""
        with self._state_lock:
            is_first_challenge = not self._challenge and not self._authentication_error
            if is_first_challenge and not self._test_credentials(challenge):
                self._authentication_error = self._create_authentication_error()
            if self._authentication_error:
                raise self._authentication_error
            self._challenge = challenge

    def _test_credentials(self, challenge: Challenge) -> bool:
        credentials = self._get_credentials()
        if not credentials:
            return challenge.scheme == "bearer"  # Token services issue anonymous tokens.
        if challenge.scheme == "bearer":
            response = self._request_token(challenge, ())
        else:
            ping = Request("GET", f"{self._base_url}/v2/")
            response = self._send(ping.with_authorization(credentials.to_basic_authorization()))
        return response.status != 401

    def _create_authentication_error(self) -> AuthenticationError:
        hint = f"Check the user name and password, or run `docker login {self._origin}`."
        if self._get_credentials():
            message = f"the registry rejected the credentials of {self.describe_user()}"
            return AuthenticationError(self._origin, message, hint, code="registry-credentials-rejected")
        message = "the registry requires credentials, and none are configured"
        return AuthenticationError(self._origin, message, hint, code="registry-credentials-missing")

    def _get_authorization(
        self, scopes: _Scopes, rejected_authorization: str | None = None, challenge_scopes: _Scopes = ()
    ) -> str | None:
        """Return the `Authorization` header. A cached token is renewed if it is due or is `rejected_authorization`."""
        challenge = self._challenge
        if not challenge:
            return None
        if challenge.scheme == "basic":
            credentials = self._get_credentials()
            return credentials.to_basic_authorization() if credentials else None
        with self._state_lock:
            token_lock = self._token_locks[scopes]
        with token_lock:
            token = self._tokens.get(scopes)
            if not token or token.authorization == rejected_authorization or time.monotonic() >= token.renewal_time:
                token = self._fetch_token(challenge, tuple(dict.fromkeys(scopes + challenge_scopes)))
                self._tokens[scopes] = token
            return token.authorization

    def _fetch_token(self, challenge: Challenge, scopes: _Scopes) -> _BearerToken:
        response = self._request_token(challenge, scopes)
        if not response.ok:
            requested_access = sanitize_text(" ".join(scopes)) or "a token"
            raise AccessDeniedError(
                self._origin,
                f"the token service denies {requested_access} to {self.describe_user()}: {response}",
                "Check the repository name and the account's permissions.",
                code="registry-token-denied",
            )
        with translate_parse_errors(self._origin, "the token service's response"):
            document = json.loads(response.data)
            token = document.get("token") or document["access_token"]
            if not re.fullmatch(r"[!-~]+", token):
                raise ValueError("the token contains characters that are invalid in a header")
            lifetime_seconds = float(document.get("expires_in") or _DEFAULT_TOKEN_LIFETIME_SECONDS)
        return _BearerToken(f"Bearer {token}", time.monotonic() + _TOKEN_RENEWAL_FRACTION * lifetime_seconds)

    def _request_token(self, challenge: Challenge, scopes: _Scopes) -> Response:
        realm = self._resolve_realm(challenge)
        credentials = self._get_credentials()
        parameters = []
        if service := challenge.parameters.get("service"):
            parameters.append(("service", service))

        if credentials and credentials.username == IDENTITY_TOKEN:
            parameters += [
                ("grant_type", "refresh_token"),
                ("refresh_token", credentials.password),
                ("client_id", "sealift"),
                ("scope", " ".join(scopes)),
            ]
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            # A redirect is not followed, because it would resend the refresh token in the body.
            return self._send(Request("POST", realm, headers, urlencode(parameters).encode()))

        parameters += [("scope", scope) for scope in scopes]
        request = Request("GET", append_query(realm, urlencode(parameters)))
        if credentials:
            request = request.with_authorization(credentials.to_basic_authorization())
        return with_redirects(self._send)(request)

    def _resolve_realm(self, challenge: Challenge) -> str:
        realm = challenge.parameters.get("realm", "")
        if realm.startswith("/"):
            realm = self._base_url + realm
        realm_origin = Origin.from_url(realm)
        if realm_origin.scheme == "http" and self._origin.scheme == "https":
            raise OciError(
                self._origin,
                f"the token service at {realm_origin} has no TLS, so no credentials are sent to it",
                "Configure the registry's external URL with https://.",
                code="token-service-insecure",
            )
        return realm


def _find_supported_challenge(response: Response) -> Challenge | None:
    challenges = parse_challenges(response.headers.get("WWW-Authenticate", ""))
    return next((challenge for challenge in challenges if challenge.scheme in ("basic", "bearer")), None)
