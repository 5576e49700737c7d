import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from sealift.installer.backend import StateBackend
from sealift.installer.workspace import Workspace


def test_backend_cannot_change_once_stack_exists(workspace):
    backend = StateBackend(workspace)
    backend.select_url("postgres://pulumi:hunter2@db.test/state?sslmode=require")
    Path("Pulumi.dev.yaml").write_text("encryptionsalt: v1\n")
    backend.select_url(None)
    with pytest.raises(SealiftError) as error:
        backend.select_url("file:///elsewhere")
    assert error.value.code == "backend-changed"
    assert error.value.message.endswith(" postgres://db.test/state")
    assert workspace.backend_file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("url", ["bucket/state", "file:state", "file://state"])
def test_select_url_rejects_relative_url(workspace, url):
    with pytest.raises(SealiftError) as error:
        StateBackend(workspace).select_url(url)
    assert error.value.code == "invalid-backend-url"


def test_backend_stays_where_release_0_1_0_truncated_its_url():
    for directory in ("site#2/state", "site#2/.sealift/installed", "site/.pulumi/stacks"):
        Path(directory).mkdir(parents=True)
    backend = StateBackend(Workspace(Path("site#2").resolve()))
    assert backend.get_address() == str(Path("site").resolve())


def test_remove_stale_locks_keeps_locks_of_running_and_remote_processes(workspace):
    with subprocess.Popen(["true"]) as exited_process:
        hostname = socket.gethostname()
    owners_by_name = {
        "exited": {"hostname": hostname, "pid": exited_process.pid},
        "running": {"hostname": hostname, "pid": os.getpid()},
        "remote": {"hostname": f"not-{hostname}", "pid": exited_process.pid},
    }
    locks_directory = Path("state/.pulumi/locks/dev")
    locks_directory.mkdir(parents=True)
    for name, owner in owners_by_name.items():
        (locks_directory / f"{name}.json").write_text(json.dumps(owner))
    StateBackend(workspace).remove_stale_locks()
    assert {path.stem for path in locks_directory.iterdir()} == {"running", "remote"}
