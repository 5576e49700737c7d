"""Rollback targets. A fake update log replaces `pulumi stack history`."""

import json
import os
from collections import defaultdict
from pathlib import Path

import pytest

from sealift.config.pinned_contents import locate_contents_root
from sealift.core.errors import SealiftError
from sealift.core.filesystem import write_file_atomically
from sealift.installer.contents_routing import route_incoming_files
from sealift.installer.file_history import FileHistory
from sealift.installer.pulumi_cli import StackUpdate
from sealift.installer.stack_history import StackHistory

SEPARATE_CONTENTS = {"staging": "staging", "prod": "prod"}
SHARED_CONTENTS = {"staging": "app", "prod": "app"}
WITH_SEPARATE_AND_SHARED_CONTENTS = pytest.mark.parametrize(
    "contents_by_stack", [SEPARATE_CONTENTS, SHARED_CONTENTS], ids=["separate", "shared"]
)


def create_files(contents_name, version):
    return {
        "__main__.py": b"program",
        f"stacks/{contents_name}/contents.yaml": f"{version}".encode(),
        f"stacks/{contents_name}/workloads/only-in-{version}.yaml": b"manifest",
    }


class FakeInstaller:
    """Calls the history as `install` does, with a fake clock and no Pulumi."""

    def __init__(self, contents_by_stack):
        self.contents_by_stack = contents_by_stack
        self.history = FileHistory(Path.cwd())
        self.updates = defaultdict(list)
        self.clock = 1000

    def load_stack_history(self):
        return StackHistory(
            self.history, {stack: [self.contents_by_stack[stack]] for stack in self.updates}, self.updates.get
        )

    def run_pulumi_up(self, stack, succeeds=True):
        self.clock += 10
        for path in self.history.installed_directory.rglob("*"):
            if path.stat().st_mtime > self.clock:
                os.utime(path, (self.clock, self.clock))
        self.updates[stack].append(StackUpdate(self.clock, succeeds))

    def apply_files(self, stack, files, succeeds, is_rollback):
        stack_history = self.load_stack_history()
        contents_by_stack = {name: [self.contents_by_stack[name]] for name in (*self.updates, stack)}
        files = route_incoming_files(self.history, stack, contents_by_stack, files)
        self.history.replace_files(self.history.read_unmodified_files(files), files)
        stack_history.start_update(stack, [self.contents_by_stack[stack]], files, is_rollback=is_rollback)
        self.run_pulumi_up(stack, succeeds)
        if succeeds:
            stack_history.complete_update(stack)

    def install_version(self, stack, version, succeeds=True):
        self.apply_files(stack, create_files(self.contents_by_stack[stack], version), succeeds, is_rollback=False)

    def install_with_release_0_1_0(self, stack, version, succeeds=True):
        """Write `.sealift/previous` and `.sealift/applied` by the rules of that release."""
        files = create_files(self.contents_by_stack[stack], version)
        installed_files = self.history.merge_incoming({})
        if self.history.is_applied and self.history.merge_incoming(files) != installed_files:
            for path in self.history.legacy_rollback_directory.rglob("*.*"):
                path.unlink()
            for name, content in installed_files.items():
                write_file_atomically(self.history.legacy_rollback_directory / name, content)
        self.history.replace_files(self.history.read_unmodified_files(files), files)
        self.history.record_installed_files(files)
        self.run_pulumi_up(stack, succeeds)
        if succeeds:
            self.history.mark_applied()

    def roll_back_stack(self, stack, succeeds=True):
        """Return the version in the contents of `stack` after the rollback."""
        files = self.load_stack_history().get_rollback_files(stack)
        self.apply_files(stack, files, succeeds, is_rollback=True)
        return self.read_version(stack)

    def read_version(self, stack):
        contents_name = self.contents_by_stack[stack]
        root = locate_contents_root(Path.cwd(), stack, contents_name)
        return int((root / "stacks" / contents_name / "contents.yaml").read_text())


def create_installer(contents_by_stack, *installs, release_0_1_0=False):
    installer = FakeInstaller(contents_by_stack)
    install = installer.install_with_release_0_1_0 if release_0_1_0 else installer.install_version
    for arguments in installs:
        install(*arguments)
    return installer


BOTH_UPGRADED = [("staging", 1), ("prod", 1), ("staging", 2), ("prod", 2)]


def test_rollback_leaves_contents_of_other_stack_unchanged():
    installer = create_installer(SEPARATE_CONTENTS, *BOTH_UPGRADED)
    assert installer.roll_back_stack("staging") == 1
    assert installer.read_version("prod") == 2
    assert [path.name for path in Path("stacks/staging/workloads").iterdir()] == ["only-in-1.yaml"]


@WITH_SEPARATE_AND_SHARED_CONTENTS
def test_each_stack_rolls_back_to_its_own_previous_version(contents_by_stack):
    installer = create_installer(contents_by_stack, ("prod", 1), ("staging", 2), ("staging", 3), ("prod", 3))
    assert installer.roll_back_stack("staging") == 2
    assert installer.roll_back_stack("prod") == 1


@WITH_SEPARATE_AND_SHARED_CONTENTS
@pytest.mark.parametrize("release_0_1_0", [False, True])
def test_rollback_skips_version_that_only_other_stack_applied(contents_by_stack, release_0_1_0):
    installer = create_installer(
        contents_by_stack, ("staging", 1), ("prod", 1), ("staging", 2), release_0_1_0=release_0_1_0
    )
    installer.install_version("prod", 3)
    assert installer.roll_back_stack("prod") == 1


@WITH_SEPARATE_AND_SHARED_CONTENTS
def test_rollback_rejects_stack_with_single_version(contents_by_stack):
    installer = create_installer(contents_by_stack, ("staging", 1), ("prod", 1), ("staging", 2))
    with pytest.raises(SealiftError, match="stack prod") as error:
        installer.roll_back_stack("prod")
    assert error.value.code == "no-rollback-target"


@pytest.mark.parametrize("release_0_1_0", [False, True])
@pytest.mark.parametrize(
    ("installs", "expected_version"),
    [
        ([(1, True), (2, True)], 1),
        ([(1, True), (2, True), (2, True)], 1),
        ([(1, True), (2, True), (3, False)], 2),
        ([(1, True), (2, False), (3, True)], 1),
        ([(1, True), (2, False), (3, False)], 1),
    ],
)
def test_rollback_restores_last_version_that_worked(installs, expected_version, release_0_1_0):
    prod_installs = [("prod", *install) for install in installs]
    installer = create_installer(SHARED_CONTENTS, *prod_installs, release_0_1_0=release_0_1_0)
    assert installer.roll_back_stack("prod") == expected_version


def test_failed_rollback_is_retried_with_same_version():
    installer = create_installer(SHARED_CONTENTS, ("prod", 1), ("prod", 2))
    installer.roll_back_stack("prod", succeeds=False)
    assert installer.roll_back_stack("prod") == 1


@pytest.mark.parametrize("succeeds", [True, False])
def test_rollback_undoes_manual_pulumi_up_of_shared_contents(succeeds):
    installer = create_installer(SHARED_CONTENTS, ("prod", 1), ("prod", 2), ("staging", 3), release_0_1_0=True)
    installer.run_pulumi_up("prod", succeeds)
    installer.install_version("staging", 4)
    assert installer.roll_back_stack("prod") == 2


@pytest.mark.parametrize("release_0_1_0", [False, True])
@pytest.mark.parametrize(("stack", "other_stack"), [("staging", "prod"), ("prod", "staging")])
def test_rollback_leaves_stack_with_shared_contents_unchanged(stack, other_stack, release_0_1_0):
    installer = create_installer(SHARED_CONTENTS, *BOTH_UPGRADED, release_0_1_0=release_0_1_0)
    assert installer.roll_back_stack(stack) == 1
    assert installer.read_version(other_stack) == 2
    assert installer.load_stack_history().list_outdated_stacks() == []


@pytest.mark.parametrize("release_0_1_0", [False, True])
@pytest.mark.parametrize("succeeds", [True, False])
def test_upgrade_leaves_stack_with_shared_contents_unchanged(succeeds, release_0_1_0):
    installer = create_installer(SHARED_CONTENTS, ("staging", 1), ("prod", 1), release_0_1_0=release_0_1_0)
    installer.install_version("staging", 2, succeeds)
    assert (installer.read_version("staging"), installer.read_version("prod")) == (2, 1)
    assert [path.name for path in Path("stacks/app/workloads").iterdir()] == ["only-in-1.yaml"]
    installer.install_version("prod", 3)
    assert (installer.read_version("staging"), installer.read_version("prod")) == (2, 3)
    assert [path.name for path in Path("pinned").iterdir()] == ["staging"]


def test_stacks_with_identical_contents_are_not_pinned():
    create_installer(SHARED_CONTENTS, ("staging", 1), ("prod", 1))
    assert not Path("pinned").exists()


def test_install_skips_contents_that_only_other_stack_reads():
    installer = create_installer(SEPARATE_CONTENTS, ("staging", 1), ("prod", 1))
    installer.apply_files("staging", create_files("staging", 2) | create_files("prod", 2), True, is_rollback=False)
    assert (installer.read_version("staging"), installer.read_version("prod")) == (2, 1)


@pytest.mark.parametrize(("version", "directory"), [(1, "stacks/app"), (2, "pinned/staging/stacks/app")])
def test_upgrade_rejects_local_edit_of_contents_that_stack_reads(version, directory):
    installer = create_installer(SHARED_CONTENTS, ("prod", 1), ("staging", version))
    Path(directory, "workloads/added.yaml").write_text("edit")
    with pytest.raises(SealiftError) as error:
        installer.install_version("staging", 3)
    assert error.value.code == "local-edits"


def test_history_record_has_stored_format():
    create_installer(SHARED_CONTENTS, ("prod", 1), ("prod", 2), ("prod", 3, False))
    record = json.loads(Path(".sealift/history/prod.json").read_text())
    versions_by_key = {
        key: Path(".sealift/revisions", revision, "stacks/app/contents.yaml").read_text()
        for key, revision in record.items()
    }
    assert versions_by_key == {"applied": "2", "previous": "1", "recovery": "2"}


@pytest.mark.parametrize("text", ["{", "[]", '{"unknown": null}'])
def test_rollback_rejects_invalid_history_record(text):
    installer = create_installer(SHARED_CONTENTS, ("prod", 1), ("prod", 2))
    Path(".sealift/history/prod.json").write_text(text)
    with pytest.raises(SealiftError) as error:
        installer.roll_back_stack("prod")
    assert error.value.code == "invalid-history-record"


def test_unreferenced_revisions_are_deleted():
    create_installer(SHARED_CONTENTS, *[("prod", version) for version in range(5)])
    assert len(list(Path(".sealift/revisions").iterdir())) == 2


def test_migration_keeps_rollback_of_each_stack_that_shares_contents():
    installer = create_installer(SHARED_CONTENTS, *BOTH_UPGRADED, release_0_1_0=True)
    assert installer.roll_back_stack("staging") == 1
    assert installer.roll_back_stack("prod") == 1


def test_migration_does_not_roll_back_other_stack():
    installer = create_installer(SEPARATE_CONTENTS, *BOTH_UPGRADED, release_0_1_0=True)
    with pytest.raises(SealiftError, match="stack staging") as error:
        installer.roll_back_stack("staging")
    assert error.value.code == "no-rollback-target"  # Release 0.1.0 overwrote the earlier contents.
    installer.install_version("staging", 3)
    assert installer.roll_back_stack("staging") == 2
    assert installer.roll_back_stack("prod") == 1


def test_migration_keeps_rollback_after_copy_resets_modification_times():
    installer = create_installer(SHARED_CONTENTS, *BOTH_UPGRADED, release_0_1_0=True)
    for path in installer.history.installed_directory.rglob("*"):
        path.touch()
    assert installer.roll_back_stack("prod") == 1
