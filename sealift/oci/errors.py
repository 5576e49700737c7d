"""The errors of registries, archives and transfers. Connection failures are `sealift.http.errors.HttpError`."""

from sealift.core.errors import SealiftError


class OciError(SealiftError):
    """An error from a registry, an archive or a transfer between them."""


class AuthenticationError(OciError):
    """The registry rejected the credentials, or requires credentials and there are none."""


class AccessDeniedError(OciError):
    """The account has no permission for the operation in this repository."""


class BlockedManifestError(OciError):
    """The manifest exists, but a signature or vulnerability policy of the registry forbids reading it."""


class NotFoundError(OciError):
    """The store has no such image or blob."""


class CorruptContentError(OciError):
    """Content does not match its digest or its format, or exceeds a limit."""


class MissingContentError(OciError):
    """The source and the target together do not contain all of an image.

    There is one finding for each incomplete image, and its location is the image's name.

    Attributes:
        missing_digests: The digests of the missing configs and layers.
    """

    missing_digests: frozenset[str] = frozenset()
