"""A fake of a registry's token service."""

import base64
import json
import ssl
import time
import uuid
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import parse_qs, urlsplit

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from sandbox.certificates import TlsIdentity
from sandbox.http_server import BackgroundHttpServer, QuietRequestHandler

SERVICE_NAME = "sandbox"
_TOKEN_LIFETIME_SECONDS = 300
_UNAUTHORIZED_BODY = b'{"errors": [{"code": "UNAUTHORIZED", "message": "wrong user name or password"}]}'


class FakeTokenServer(BackgroundHttpServer):
    """Issues tokens that are signed by `identity`.

    `get_allowed_actions(username, password)` returns the actions to grant, or None to reject the credentials.
    """

    def __init__(
        self, port: int, identity: TlsIdentity, tls: bool, get_allowed_actions: Callable[[str, str], set[str] | None]
    ) -> None:
        super().__init__(("127.0.0.1", port), _TokenRequestHandler)
        self.get_allowed_actions = get_allowed_actions
        self._identity = identity
        if tls:
            ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            ssl_context.load_cert_chain(identity.certificate_file, identity.key_file)
            self.socket = ssl_context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def issue_token(self, username: str, scopes: list[str], allowed_actions: set[str]) -> str:
        """Return a JWT that grants those actions of each scope (`type:name:actions`) that are in `allowed_actions`."""
        access = []
        for scope in scopes:
            resource_type, resource_name, requested_actions = scope.split(":")
            granted_actions = allowed_actions & set(requested_actions.split(","))
            access.append({"type": resource_type, "name": resource_name, "actions": sorted(granted_actions)})
        now = int(time.time())
        certificate_der = self._identity.certificate.public_bytes(serialization.Encoding.DER)
        header = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(certificate_der).decode()]}
        claims = {
            "iss": SERVICE_NAME,
            "aud": SERVICE_NAME,
            "sub": username,
            "jti": uuid.uuid4().hex,
            "access": access,
            "iat": now,
            "nbf": now,
            "exp": now + _TOKEN_LIFETIME_SECONDS,
        }
        signing_input = ".".join(_encode_base64url(json.dumps(part).encode()) for part in (header, claims))
        der_signature = self._identity.key.sign(signing_input.encode(), ec.ECDSA(hashes.SHA256()))
        r, s = utils.decode_dss_signature(der_signature)
        return f"{signing_input}.{_encode_base64url(r.to_bytes(32) + s.to_bytes(32))}"


def _encode_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class _TokenRequestHandler(QuietRequestHandler):
    server: FakeTokenServer

    def do_GET(self) -> None:
        credentials = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        username, _, password = credentials.partition(":")
        # As with Harbor, an anonymous client gets a valid token that allows nothing.
        allowed_actions = self.server.get_allowed_actions(username, password) if credentials else set()
        if allowed_actions is None:
            self.send_reply(HTTPStatus.UNAUTHORIZED, _UNAUTHORIZED_BODY)
            return
        query = parse_qs(urlsplit(self.path).query)
        scopes = [*scope_list.split() for scope_list in query.get("scope", [])]
        token = self.server.issue_token(username, scopes, allowed_actions)
        self.send_reply(HTTPStatus.OK, json.dumps({"token": token, "expires_in": _TOKEN_LIFETIME_SECONDS}).encode())
