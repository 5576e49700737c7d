"""The complete `--json` output of each command. The files in `golden/` are what release 0.1.0 printed."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.images import build_tar

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: demo}\ndata: {mode: fast}\n"
ROLE_BINDING = """\
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader, namespace: demo}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}
"""


@pytest.fixture
def project_directory(stored_release, tmp_path):
    return shutil.copytree(stored_release / "project", tmp_path / "project")


def run_command(directory, *command):
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory.parent)}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def run_sealift(directory, *arguments, expected_exit_code=0):
    result = run_command(directory, sys.executable, "-m", "sealift", *arguments)
    assert result.returncode == expected_exit_code, result.stderr
    return result.stdout


def commit_project(directory):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (("init",), ("add", "--all"), (*identity, "commit", "--message=base")):
        run_command(directory, "git", *arguments).check_returncode()


def replace_text(path, old_text, new_text):
    text = path.read_text()
    assert old_text in text
    path.write_text(text.replace(old_text, new_text))


def replace_prose_with_types(mapping):
    """The wording of messages is not part of the format, but their number and type are."""
    messages = {key: type(mapping[key]) for key in ("cause", "cure") if key in mapping}
    cautions = {"cautions": [type(text) for text in mapping["cautions"]]} if "cautions" in mapping else {}
    return mapping | messages | cautions


def assert_matches_golden(output, name):
    golden_text = (GOLDEN_DIRECTORY / f"{name}.json").read_text()
    expected = json.loads(golden_text, object_hook=replace_prose_with_types)
    assert json.loads(output, object_hook=replace_prose_with_types) == expected


def test_images_output(project_directory):
    entries = json.loads(run_sealift(project_directory, "images", "--json"))
    for entry in entries:
        assert entry.pop("mirror").endswith(f"@{entry['digest']}")
    assert_matches_golden(json.dumps(entries), "images")


def test_verify_output_for_signed_bundle(stored_release):
    output = run_sealift(stored_release, "verify", "dev.tar", "--key", "bundles.pub", "--json")
    assert_matches_golden(output, "verify_signed")


def test_verify_output_for_split_incremental_bundle(stored_release, project_directory):
    shutil.copy(stored_release / "dev.tar", project_directory)
    sources = "".join(
        f"    - {{image: '{image['source']}', archive: ../../dev.tar}}\n" for image in read_golden_images()
    )
    (project_directory / "stacks/edge").mkdir()
    (project_directory / "stacks/edge/contents.yaml").write_text(f"knative: false\nimages:\n{sources}")
    run_sealift(project_directory, "bundle", "-s", "edge", "--no-kit", "--since", "dev.tar", "--split", "1M")
    assert_matches_golden(run_sealift(project_directory, "verify", "edge.tar", "--json"), "verify_incremental")


def test_verify_output_for_bundle_with_a_kit(stored_release, tmp_path):
    with tarfile.open(stored_release / "dev.tar") as archive:
        members = {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}
    manifest = json.loads(members["sealift.json"]) | {"kit": {"platform": "linux/arm64", "files": {}}}
    (tmp_path / "dev.tar").write_bytes(build_tar(members | {"sealift.json": json.dumps(manifest).encode()}))
    assert_matches_golden(run_sealift(tmp_path, "verify", "dev.tar", "--json"), "verify_kit")


def read_golden_images():
    return json.loads((GOLDEN_DIRECTORY / "images.json").read_text())


def test_review_output_without_changes(project_directory):
    commit_project(project_directory)
    assert_matches_golden(run_sealift(project_directory, "review", "--base", "HEAD", "--json"), "review_unchanged")


def test_review_output_for_each_action(project_directory):
    workloads_directory = project_directory / "stacks/dev/workloads"
    lock_file = project_directory / "stacks/dev/lock.yaml"
    (workloads_directory / "config.yaml").write_text(CONFIG_MAP % "old")
    (workloads_directory / "binding.yaml").write_text(ROLE_BINDING % "view")
    commit_project(project_directory)
    (workloads_directory / "config.yaml").write_text(CONFIG_MAP % "new")
    (workloads_directory / "binding.yaml").write_text(ROLE_BINDING % "edit")
    replace_text(workloads_directory / "web.yaml", "manageTLS: false", "manageTLS: false, replicas: 2")
    replace_text(workloads_directory / "web.yaml", "@db/web", "@db/shop")
    replace_text(lock_file, "77d1c0ba31f9e192", "0123456789abcdef")  # A new digest for quay.io/example/web:1.
    replace_text(project_directory / "__main__.py", "pulumi.run(main)", "pulumi.run(main)  # edited")
    assert_matches_golden(run_sealift(project_directory, "review", "--base", "HEAD", "--json"), "review_changed")


def test_review_output_for_removed_component(project_directory):
    contents_file = project_directory / "stacks/dev/contents.yaml"
    lock_file = project_directory / "stacks/dev/lock.yaml"
    commit_project(project_directory)
    replace_text(contents_file, "  eventing: {}\n", "")
    replace_text(lock_file, "  eventing: newest\n", "")
    replace_text(lock_file, "eventing:\n  carried:\n  - 1.18.0\n  version: 1.18.0\n", "")
    assert_matches_golden(run_sealift(project_directory, "review", "--base", "HEAD", "--json"), "review_removed")


def test_review_output_for_stale_lock(project_directory):
    commit_project(project_directory)
    replace_text(project_directory / "stacks/dev/workloads/web.yaml", "example/web:1", "example/web:2")
    output = run_sealift(project_directory, "review", "--base", "HEAD", "--json", expected_exit_code=1)
    assert_matches_golden(output, "review_failed")
