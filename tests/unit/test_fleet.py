"""Parsing the contract of another stack."""

import pytest

from sealift.core.errors import SealiftError
from sealift.fleet import Contract


@pytest.mark.parametrize(
    ("output", "code", "expected_text"),
    [
        (None, "contract-missing", "`pulumi up -s a` in project other"),
        ({"version": 2.0}, "contract-format-too-new", "format 2"),
        ({"colour": "red"}, "invalid-contract", "`sealift`"),
        ("text", "invalid-contract", "`sealift`"),
    ],
)
def test_output_that_is_not_a_contract_is_rejected(output, code, expected_text):
    with pytest.raises(SealiftError) as caught:
        Contract.parse("organization/other/a", {"sealift": output})
    assert caught.value.code == code
    assert expected_text in str(caught.value)
