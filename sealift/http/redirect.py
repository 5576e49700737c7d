"""The layer that follows redirects."""

from dataclasses import replace

from sealift.http.client import Request, Response, Send
from sealift.http.errors import HttpError
from sealift.http.url import Origin

_REDIRECT_STATUS_CODES = (301, 302, 303, 307, 308)
_MAX_REDIRECT_COUNT = 10


def with_redirects(send: Send) -> Send:
    """Wrap `send` to follow redirects with the same method and body. `Authorization` never leaves its origin."""

    def send_with_redirects(request: Request) -> Response:
        for _ in range(_MAX_REDIRECT_COUNT):
            response = send(request)
            if response.status not in _REDIRECT_STATUS_CODES or "Location" not in response.headers:
                return response
            url = response.resolve_link(response.headers["Location"])
            headers = dict(request.headers)
            if Origin.from_url(url) != Origin.from_url(request.url):
                headers.pop("Authorization", None)
            request = replace(request, url=url, headers=headers)
        message = f"the server redirects more than {_MAX_REDIRECT_COUNT} times"
        raise HttpError(Origin.from_url(request.url), message, code="too-many-redirects")

    return send_with_redirects
