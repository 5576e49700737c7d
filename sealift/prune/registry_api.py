"""The distribution API's calls that list tags and delete manifests."""

import json

from sealift.oci.errors import AccessDeniedError, OciError
from sealift.oci.manifest import translate_parse_errors
from sealift.oci.reference import TAG_PATTERN
from sealift.oci.registry.repository import Repository, get_next_page_url

_MAX_TAG_PAGE_COUNT = 1000


def list_tags(repository: Repository) -> list[str]:
    """Return every tag of `repository`, or none if it does not exist. A partial list is an error."""
    tags: list[str] = []
    page_url = f"{repository.url}/tags/list"
    for _ in range(_MAX_TAG_PAGE_COUNT):
        response = repository.send_request("GET", page_url)
        if response.status == 404 and not tags:
            return []
        if not response.ok:
            raise repository.create_error(response, "list the tags")
        with translate_parse_errors(repository.name, "the tag list"):
            page_tags = json.loads(response.data)["tags"] or []
            if not all(map(TAG_PATTERN.fullmatch, page_tags)):
                raise ValueError("a tag has invalid characters")
        tags += page_tags
        next_page_url = get_next_page_url(response)
        if not next_page_url:
            return tags
        page_url = next_page_url
    message = f"the tags exceed the limit of {_MAX_TAG_PAGE_COUNT} pages"
    raise OciError(repository.name, message, code="too-many-tags")


def delete_manifest(repository: Repository, digest: str) -> None:
    """Delete the manifest `digest` with all its tags, unless it is already absent.

    Raises:
        OciError: With the code `deletion-forbidden` if the registry or the account's permissions do not allow it.
    """
    delete_scope = f"repository:{repository.path}:delete"
    try:
        response = repository.send_request("DELETE", f"{repository.url}/manifests/{digest}", delete_scope)
    except AccessDeniedError as error:
        raise _create_forbidden_error(repository, error.message) from None
    # Harbor returns 412 for an immutable tag.
    if response.status in (401, 403, 405, 412) or "UNSUPPORTED" in response.format_errors():
        raise _create_forbidden_error(repository, str(response))
    if not response.ok and response.status != 404:
        raise repository.create_error(response, "delete the manifest", digest)
    if repository.resolve_digest(digest):  # A proxy can return 404 for a method that it does not route.
        raise _create_forbidden_error(repository, f"{digest} still exists after the response {response}")


def _create_forbidden_error(repository: Repository, reason: str) -> OciError:
    return OciError(
        repository.name,
        f"the registry forbids deletion by {repository.server.authenticator.describe_user()}: {reason}",
        "Enable deletion in the registry and permit it for this account, or give the list to the registry's"
        " administrator. `sealift prune --dry-run --json` lists every manifest.",
        code="deletion-forbidden",
    )
