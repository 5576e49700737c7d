"""The image mirror in a real `pulumi up`, for a stack without a cluster whose images come from one archive."""

import gzip
import re
import signal
import subprocess
from contextlib import ExitStack

import pytest

from sandbox import tools
from sandbox.processes import start_supervised_process, wait_until
from sandbox.project import Project
from tests.support.fault_proxy import Response
from tests.support.images import build_layout_files, build_tar, create_random_image, create_random_layer

LARGE_IMAGE = create_random_image(1, 0, [create_random_layer("large", 5_000_000)])
SMALL_IMAGE = create_random_image(2)
UP_ARGUMENTS = ["up", "--yes", "--skip-preview"]

# The provider class is in a module, so Pulumi pickles it by name. dill 0.4.1 cannot pickle one by value on Python 3.15.
FAILING_PROVIDER_MODULE = """
import os, time
import pulumi

def fail_when_triggered():
    while not os.path.exists("trigger"):
        time.sleep(0.05)
    raise pulumi.RunError("the other step failed")

class FailingProvider(pulumi.dynamic.ResourceProvider):
    def create(self, props):
        fail_when_triggered()
"""

# A user's additions to the program. The step that FAILING_STEP selects fails once the file `trigger` exists.
USER_STEPS = """
import os
from failing_provider import FailingProvider, fail_when_triggered
from sealift.components.threads import run_in_thread

class UserResource(pulumi.dynamic.Resource):
    pass

if os.environ.get("FAILING_STEP") == "resource":
    UserResource(FailingProvider(), "other", {})
if os.environ.get("FAILING_STEP") == "wait":
    pulumi.Output.from_input(run_in_thread(fail_when_triggered))
"""


@pytest.fixture
def project(target, tmp_path):
    project = Project(tmp_path / "pulumi")
    (project.path / "failing_provider.py").write_text(FAILING_PROVIDER_MODULE)
    with (project.path / "__main__.py").open("a") as program_file:
        program_file.write(USER_STEPS)
    registry = {"url": target.mirror.url, "plainHttp": True}
    project.configure_stack("own", None, None, registry=registry, mirrorOnly=["own"], bundle="own.tar")
    return project


def create_bundle(project, images, attachments=frozendict()):
    image_entries = [{"image": name, "archive": "saved.tar.gz"} for name in images]
    contents_directory = project.write_contents("own", {"knative": False, "images": image_entries})
    layout_files = build_layout_files({**images, **attachments})
    (contents_directory / "saved.tar.gz").write_bytes(gzip.compress(build_tar(layout_files), 1))
    project.run_sealift("bundle", "-s", "own", "--no-kit")


def test_upload_shows_progress_stops_with_the_update_and_resumes(target, proxy, project):
    stalled_requests = []
    log_file = project.directory / "up.log"
    trigger_file = project.path / "trigger"
    command = ["env", "--default-signal=INT", tools.get_tool_path("pulumi"), "--non-interactive", *UP_ARGUMENTS]

    def stall_large_request(request):
        if request.size <= 1_000_000:
            return None
        request.forward_truncated(1_500_000)
        stalled_requests.append(request)
        return proxy.block_until_stopped()

    def start_stalled_update(failing_step=""):
        stalled_requests.clear()
        trigger_file.unlink(missing_ok=True)
        environment = project.env | {"FAILING_STEP": failing_step}
        with log_file.open("w") as log:
            process = exit_stack.enter_context(
                start_supervised_process(
                    command, stdout=log, stderr=subprocess.STDOUT, cwd=project.path, env=environment
                )
            )
        wait_until(lambda: stalled_requests or process.poll() is not None, "the upload")
        assert stalled_requests, log_file.read_text()
        return process

    def assert_update_fails(process, expected_output):
        assert process.wait(30) != 0, log_file.read_text()  # The upload's own timeout is 60 s.
        assert expected_output in log_file.read_text()
        assert "pending" not in log_file.read_text()
        assert target.list_tags("model") == []

    proxy.add_rule("^(PUT|PATCH) .*/uploads/", stall_large_request)
    create_bundle(project, {"own.test/model:1": LARGE_IMAGE, "own.test/app:1": SMALL_IMAGE})
    # Cleanup is deferred, so a process that outlives its update keeps the session locked and fails the last assertion.
    with ExitStack() as exit_stack:
        process = start_stalled_update()
        wait_until(lambda: re.search(r"B of 5\.0 MB, .*B/s, .* left", log_file.read_text()), "the progress", 30)
        process.send_signal(signal.SIGINT)
        assert_update_fails(process, "cancel")
        for failing_step in ("resource", "wait"):
            process = start_stalled_update(failing_step)
            trigger_file.touch()
            assert_update_fails(process, "the other step failed")
        assert "resumed an upload after 4.5 MB" in project.run_pulumi(*UP_ARGUMENTS).stdout
    target.assert_serves("model:1", LARGE_IMAGE)
    target.assert_serves("app:1", SMALL_IMAGE)


def test_rollback_needs_no_bundle_and_an_unchanged_update_writes_nothing(target, proxy, project):
    target.push_images({"own.test/app:1": SMALL_IMAGE})
    target.push_images({"own.test/app:1": LARGE_IMAGE})
    create_bundle(project, {"own.test/app:1": SMALL_IMAGE})
    (project.path / "own.tar").unlink()
    assert "sent 0 blobs" in project.run_pulumi(*UP_ARGUMENTS).stdout
    target.assert_serves("app:1", SMALL_IMAGE)

    target.push_images({"own.test/app:1": LARGE_IMAGE})  # Another stack moves the tag.
    proxy.requests.clear()
    project.run_pulumi(*UP_ARGUMENTS)
    assert proxy.find_write_requests() == []


def test_rejected_signature_stops_neither_an_update_without_the_bundle_nor_status(target, proxy, project):
    signature = create_random_image("signature")
    signature_tag = f"{SMALL_IMAGE.digest.replace(':', '-')}.sig"
    rejection = proxy.add_rule(f"^PUT .*/manifests/.*{signature.digest.removeprefix('sha256:')[:16]}", Response(415))
    create_bundle(project, {"own.test/app:1": SMALL_IMAGE}, {f"own.test/app:{signature_tag}": signature})
    assert "1 attachment not mirrored" in project.run_pulumi(*UP_ARGUMENTS).stdout
    assert "rejected or removed signatures" in project.run_sealift("status").stdout

    moved_bundle = (project.path / "own.tar").move_into(project.directory)
    assert "1 attachment not mirrored" in project.run_pulumi(*UP_ARGUMENTS).stdout
    moved_bundle.move_into(project.path)
    rejection.max_count = 0
    project.run_pulumi(*UP_ARGUMENTS)
    target.assert_serves(f"app:{signature_tag}", signature)
