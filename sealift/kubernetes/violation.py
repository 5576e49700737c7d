"""The result of a check that knows the invalid field, but not the file that contains it."""

from typing import NamedTuple, Self

from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.fields import FieldPath


class Violation(NamedTuple):
    """An invalid field. `path` is relative to the checked value; the other attributes are those of `Finding`."""

    path: FieldPath
    message: str
    hint: str
    code: str

    def with_prefix(self, *prefix: str | int) -> Self:
        """Return a copy whose `path` starts with `prefix`."""
        return self._replace(path=(*prefix, *self.path))

    def to_finding(self, document: Document) -> Finding:
        """Return a finding that is located at `path` in `document`."""
        return document.create_finding(self.path, self.message, self.hint, code=self.code)
