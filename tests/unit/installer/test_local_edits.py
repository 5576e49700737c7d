from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from sealift.installer.file_history import FileHistory

SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata:\n  a: unchanged-value\n  b: VALUE\n"
MANIFEST = "stacks/a/workloads/db.yaml"


def get_edit_message(name, original, edited):
    history = FileHistory(Path.cwd())
    files = {"stacks/a/contents.yaml": b"{}"} | ({name: original} if original else {})
    history.replace_files({}, files)
    history.record_installed_files(files)
    if edited is None:
        Path(name).unlink()
    else:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(edited)
    with pytest.raises(SealiftError) as error:
        history.read_unmodified_files(files)
    assert error.value.code == "local-edits"
    return str(error.value)


@pytest.mark.parametrize(
    ("name", "template", "encoding"),
    [
        (MANIFEST, SECRET, "utf-8"),
        (MANIFEST, SECRET, "utf-16"),
        (MANIFEST, SECRET + "# formerly VALUE\n", "utf-8"),
        (MANIFEST, "kind: ConfigMap\nstringdata:\n  a: unchanged-value\n  b: VALUE\n", "utf-8"),
        (MANIFEST, "x: &k Secret\nkind: *k\ndata:\n  a: unchanged-value\n  b: VALUE\n", "utf-8"),
        (MANIFEST, "data:\n  a: unchanged-value\n  b: 'VALUE\n", "utf-8"),
        (MANIFEST, "env:\n- name: DB_PASSWORD\n  value: VALUE\n", "utf-8"),
        ("stacks/a/workloads/db.json", '{"items": [{"kind": "Secret", "data": {"b": "VALUE"}}]}', "utf-8"),
        ("stacks/a/workloads/app/settings.ini", "pin = VALUE\n", "utf-8"),
        ("requirements.txt", "--index-url https://me:VALUE@index.test/simple\n", "utf-8"),
    ],
)
def test_edit_message_omits_secret_values(name, template, encoding):
    original, edited = (template.replace("VALUE", value).encode(encoding) for value in ("old-value", "new-value"))
    message = get_edit_message(name, original, edited)
    assert f"{name} differs at lines" in message
    assert "-value" not in message.replace("\0", "")


@pytest.mark.parametrize(
    ("original", "edited", "summary"),
    [
        (None, SECRET, "was added"),
        (SECRET, None, "was deleted"),
        (SECRET, SECRET.replace("kind: Secret\n", ""), "differs at lines 2 "),
        (SECRET, SECRET.replace("VALUE", "VALUE2\n  c: VALUE3"), "differs at lines 6-7 "),
    ],
)
def test_edit_message_summarizes_change_to_secret(original, edited, summary):
    message = get_edit_message(MANIFEST, original and original.encode(), edited and edited.encode())
    assert f"{MANIFEST} {summary}" in message
    assert "VALUE" not in message
