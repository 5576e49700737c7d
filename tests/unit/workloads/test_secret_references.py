"""Substitution of the site's secrets into Secrets."""

import base64

import pytest
from pydantic import SecretStr

from sealift.core.errors import SealiftError
from tests.support.workload_samples import (
    format_manifest,
    index_by_name,
    load_manifest_text,
    render_documents,
    render_manifest_text,
)

SECRET_BODY = "data: {a: YQ==, b: '${sealift:secrets.db}'}\nstringData: {c: 'pg://u:${sealift:secrets.db}@db'}"
SECRET_TEXT = format_manifest("v1", "Secret", "database", SECRET_BODY)


def test_references_are_substituted_verbatim_and_all_values_are_secret(tmp_path):
    password = r"ü\1${sealift:secrets.db}"
    rendered = render_documents(load_manifest_text(tmp_path, SECRET_TEXT), secrets={"db": SecretStr(password)})
    secret = index_by_name(rendered)["Secret/database"]
    decoded_data = {key: base64.b64decode(value.get_secret_value()).decode() for key, value in secret["data"].items()}
    assert decoded_data == {"a": "a", "b": password, "c": f"pg://u:{password}@db"}
    assert "stringData" not in secret


def test_undefined_secret_is_rejected_with_the_command_that_sets_it(tmp_path):
    with pytest.raises(SealiftError) as raised:
        render_manifest_text(tmp_path, SECRET_TEXT)
    finding = raised.value.findings[0]
    assert finding.location == "workloads/app.yaml:5: data.b"
    assert finding.code == "undefined-secret"
    assert "secret db" in finding.message
    assert "pulumi config set --secret" in finding.hint
