"""The current code reads what users stored with each release: the program, the lock, the bundle and the state."""

import json
import shutil

import pytest

from sandbox import REPOSITORY_ROOT
from tests.compatibility.freeze import PASSPHRASE

FORMATS_DIRECTORY = REPOSITORY_ROOT / "tests/formats"
# Naming the first release makes these tests fail, rather than run with no parameters, if its directory is missing.
RELEASE_NAMES = sorted({"0.1.0", *(path.parent.name for path in FORMATS_DIRECTORY.glob("*/state.json"))})


@pytest.fixture(scope="module", params=RELEASE_NAMES)
def release_directory(request):
    return FORMATS_DIRECTORY / request.param


@pytest.fixture(scope="module")
def stored_project(release_directory, create_project):
    """A sandbox project with a copy of the release's files."""
    project = create_project()
    shutil.rmtree(project.path / "stacks")
    shutil.copytree(release_directory / "project", project.path, dirs_exist_ok=True)
    (project.directory / "passphrase").write_text(PASSPHRASE)
    return project


def list_locked_images(project):
    return json.loads(project.run_sealift("images", "--json").stdout)


def test_stored_lock_is_fresh_and_keeps_its_pins(release_directory, stored_project):
    stored_project.run_sealift("lock", "--check")
    original_images = list_locked_images(stored_project)
    stored_lock_text = (release_directory / "project/stacks/dev/lock.yaml").read_text()
    assert original_images
    assert len(original_images) == stored_lock_text.count(" source: ")

    stored_project.run_sealift("lock")
    assert list_locked_images(stored_project) == original_images


def test_stored_bundle_verifies_and_pushes(release_directory, stored_project, start_registry):
    registry = start_registry(auth=None, tls=False)
    bundle_path = release_directory / "dev.tar"
    stored_project.run_sealift("verify", bundle_path, "--key", release_directory / "bundles.pub")
    stored_project.run_sealift("push", bundle_path, "--to", registry.host, "--plain-http")

    written_paths = [request.path for request in registry.list_requests() if request.method == "PUT"]
    pushed_tags = {path.partition("/manifests/")[2] for path in written_paths}
    for image in list_locked_images(stored_project):
        hex_digest = image["digest"].removeprefix("sha256:")
        assert f"sealift-{hex_digest[:16]}" in pushed_tags


def test_stored_state_previews_without_replacement_or_deletion(release_directory, stored_project):
    state_file = release_directory / "state.json"
    stored_project.run_pulumi("stack", "init", "dev")
    stored_project.run_pulumi("stack", "import", "--file", state_file)
    counts_by_operation = json.loads(stored_project.run_pulumi("preview", "--json").stdout)["changeSummary"]
    assert counts_by_operation.keys() <= {"same", "update", "create"}

    resources = json.loads(state_file.read_text())["deployment"]["resources"]
    # Pulumi's summary omits default providers.
    visible_resources = [resource for resource in resources if not resource["urn"].endswith("::default")]
    assert counts_by_operation["same"] + counts_by_operation.get("update", 0) == len(visible_resources)
