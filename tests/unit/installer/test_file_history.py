from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from sealift.installer.file_history import FileHistory, read_files

OLD_FILES = {"__main__.py": b"one", "stacks/a/contents.yaml": b"replicas: 1\n", "stacks/a/workloads/old.yaml": b"old"}
NEW_FILES = {"__main__.py": b"two", "stacks/a/contents.yaml": b"replicas: 2\n", "stacks/a/workloads/new.yaml": b"new"}


def install_files(files):
    history = FileHistory(Path.cwd())
    history.replace_files(history.read_unmodified_files(files), files)
    history.record_installed_files(files)


def read_project_files():
    return {name: content for name, content in read_files(Path.cwd()).items() if not name.startswith(".sealift/")}


def test_upgrade_replaces_only_program_and_bundled_contents():
    other_contents = {"stacks/b/contents.yaml": b"b"}
    install_files(OLD_FILES)
    install_files({"__main__.py": b"one"} | other_contents)
    Path("Pulumi.a.yaml").write_text("site")
    install_files(NEW_FILES)
    assert read_project_files() == NEW_FILES | other_contents | {"Pulumi.a.yaml": b"site"}


def test_upgrade_removes_module_that_new_bundle_omits():
    install_files(OLD_FILES | {"helpers/labels.py": b"LABELS = {}"})
    install_files(NEW_FILES)
    assert read_project_files() == NEW_FILES


@pytest.mark.parametrize(
    ("name", "edited_text", "expected_diff"),
    [
        ("stacks/a/contents.yaml", "replicas: 5\n", "-replicas: 1\n+replicas: 5"),
        ("stacks/a/workloads/local.YML", "kind: Pod", "+kind: Pod"),
        ("stacks/a/workloads/old.yaml", None, "-old"),
        ("__main__.py", "edited", "-one\n+edited"),
    ],
)
def test_upgrade_reports_and_preserves_local_edit(name, edited_text, expected_diff):
    install_files(OLD_FILES)
    if edited_text is None:
        Path(name).unlink()
    else:
        Path(name).write_text(edited_text)
    edited_files = read_project_files()
    with pytest.raises(SealiftError) as error:
        install_files(OLD_FILES | NEW_FILES)
    assert error.value.code == "local-edits"
    assert f"+++ {name}" in error.value.message
    assert expected_diff in error.value.message
    assert read_project_files() == edited_files


def test_upgrade_accepts_edit_that_matches_new_bundle():
    install_files(OLD_FILES)
    Path("stacks/a/contents.yaml").write_bytes(NEW_FILES["stacks/a/contents.yaml"])
    install_files(NEW_FILES)
    assert read_project_files() == NEW_FILES


def test_first_install_rejects_directory_with_another_project():
    Path("__main__.py").write_text("another program")
    with pytest.raises(SealiftError) as error:
        install_files(OLD_FILES)
    assert error.value.code == "local-edits"
    assert "+another program" in error.value.message
