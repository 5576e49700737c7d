"""The CI jobs that `init` writes, run as a runner would: in a fresh clone, without the developer's environment.

The GitHub job installs requirements.txt into a new virtualenv, and the GitLab job uses a kit that `install.sh` has set
up. Both get their wheels from the real package index. `gh` and GitLab's API are fakes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from urllib.parse import parse_qs

import pytest
import yaml

from sandbox import tools
from sandbox.http_server import BackgroundHttpServer, QuietRequestHandler
from sandbox.ports import reserve_closed_address
from sandbox.upstream.kit import publish_kit
from tests.support import fake_gh
from tests.support.connected_host import configure_unreachable_site, edit_yaml_file
from tests.support.fake_release import build_knative_service, commit_all_files

WORKLOAD_IMAGE = "ghcr.io/example/ci:1"
WORKLOAD_PATH = "stacks/dev/workloads/web.yaml"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
GITHUB_CONTEXT = {
    "github.base_ref": "base",
    "github.token": "token",
    "github.event.pull_request.number": fake_gh.PULL_REQUEST_NUMBER,
}


def run_git(directory, *arguments):
    subprocess.run(["git", *arguments], cwd=directory, check=True, capture_output=True)


@pytest.fixture(scope="module")
def repository(fake_upstream, project):
    """An `init` project in git, whose current branch changes a workload of the branch `base`."""
    shutil.rmtree(project.path)
    project.path.mkdir()
    knative_version = fake_upstream.publish_module_release()
    project.run_sealift("init", ".")
    project.write_contents("dev", {"knative": {"version": knative_version}, "sources": publish_kit(fake_upstream)})
    fake_upstream.publish_image(WORKLOAD_IMAGE)
    (project.path / WORKLOAD_PATH).write_text(yaml.safe_dump(build_knative_service("web", WORKLOAD_IMAGE)))
    project.run_sealift("lock")
    configure_unreachable_site(project)
    commit_all_files(project.path)
    run_git(project.path, "branch", "base")
    edit_yaml_file(project.path / WORKLOAD_PATH, lambda service: service["metadata"].update(labels={"tier": "front"}))
    commit_all_files(project.path)
    return project


@pytest.fixture
def clone_directory(repository, tmp_path):
    run_git(tmp_path, "clone", repository.path, "clone")
    return tmp_path / "clone"


def run_script(shell_command, script, directory, env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run([*shell_command, "-c", script], cwd=directory, env=env, text=True, **pipes)


def run_github_step(step_name, clone_directory, env):
    workflow = yaml.safe_load((clone_directory / ".github/workflows/sealift-review.yml").read_text())
    (step,) = (step for step in workflow["jobs"]["review"]["steps"] if step.get("name") == step_name)
    step_env = {
        name: re.sub(r"\$\{\{ (\S+) \}\}", lambda match: GITHUB_CONTEXT[match[1]], value)
        for name, value in step.get("env", {}).items()
    }
    return run_script(["bash", "-e"], step["run"], clone_directory, env | step_env)


@pytest.fixture
def github_env(tmp_path):
    """A runner's variables, with an empty virtualenv and the fake `gh` on PATH."""
    virtualenv = tmp_path / "python"
    venv.create(virtualenv, symlinks=True, with_pip=True)
    gh_path = virtualenv / "bin/gh"
    gh_path.write_text(f'#!/bin/sh\nexec {sys.executable} -I {fake_gh.__file__} "$@"\n')
    gh_path.chmod(0o755)
    (virtualenv / "bin/jq").symlink_to(tools.get_tool_path("jq"))
    # The inherited variables configure pip's index.
    inherited_env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    yield inherited_env | {
        "PATH": f"{virtualenv}/bin:{SYSTEM_PATH}",
        "PIP_CACHE_DIR": str(tools.CACHE_DIRECTORY / "pip"),
        "PIP_COMPILE": "false",
        "GITHUB_REPOSITORY": fake_gh.REPOSITORY,
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
        "FAKE_GH_COMMENTS": str(tmp_path / "comments.json"),
    }
    shutil.rmtree(virtualenv)


def test_github_job_installs_sealift_and_maintains_one_comment(clone_directory, github_env, tmp_path):
    unrelated_comments = [
        {"id": 0, "user": {"login": "reviewer"}, "body": "<!-- sealift-review -->\nA quote of the review"},
        {"id": 1, "user": fake_gh.BOT_USER, "body": "A comment of another workflow"},
    ]
    comments_file = tmp_path / "comments.json"
    comments_file.write_text(json.dumps(unrelated_comments))

    for step_name in ("Install sealift", "Review the change", "Post the review"):
        result = run_github_step(step_name, clone_directory, github_env)
        assert result.returncode == 0, result.stdout
    *other_comments, review_comment = json.loads(comments_file.read_text())
    assert other_comments == unrelated_comments
    assert re.search(r"^\+ +metadata\.labels.*front", review_comment["body"], re.MULTILINE)
    assert review_comment["body"] == "<!-- sealift-review -->\n" + (tmp_path / "summary.md").read_text()

    # A later run that produces no review must fail, and replace the outdated comment.
    run_git(clone_directory, "branch", "--delete", "--remotes", "origin/base")
    assert run_github_step("Review the change", clone_directory, github_env).returncode == 1
    run_github_step("Post the review", clone_directory, github_env).check_returncode()
    *other_comments, review_comment = json.loads(comments_file.read_text())
    assert other_comments == unrelated_comments
    assert "sealift review failed with exit code 1" in review_comment["body"]


@pytest.fixture(scope="module")
def kit_host_directory(repository, tmp_path_factory):
    """A directory in which `install.sh` has set up the kit, and nothing else: without a terminal, it stops there."""
    directory = tmp_path_factory.mktemp("kit-host")
    connected_env = repository.env | {"PIP_CACHE_DIR": str(tools.CACHE_DIRECTORY / "pip")}
    del connected_env["HTTPS_PROXY"]
    run_script(["sh"], f"sealift bundle -o {directory}/dev.tar", repository.path, connected_env).check_returncode()
    script = "tar -xf dev.tar install.sh && sh install.sh --dir . < /dev/null"
    result = run_script(["sh"], script, directory, {"PATH": SYSTEM_PATH})
    assert "Pass --yes" in result.stdout
    yield directory
    shutil.rmtree(directory)  # pytest would keep a gigabyte.
    shutil.rmtree(repository.directory / "home/.cache")


@pytest.fixture
def fake_gitlab():
    """A fake of GitLab's notes API. Its `notes` are (path, token, body)."""

    class NotesHandler(QuietRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            server.notes.append((self.path, self.headers["PRIVATE-TOKEN"], form["body"][0]))
            self.send_reply(201)

    server = BackgroundHttpServer(("127.0.0.1", 0), NotesHandler)
    server.notes = []
    server.start()
    yield server
    server.stop()


@pytest.fixture
def gitlab_env(repository, clone_directory, kit_host_directory, fake_gitlab, tmp_path):
    """A runner's variables: GitLab's own, and those that the job's header says to define."""
    copied_names = ("PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE_FILE", "KUBECONFIG", "HTTPS_PROXY", "NO_PROXY")
    return {name: repository.env[name] for name in copied_names} | {
        "PATH": SYSTEM_PATH,
        "HOME": str(tmp_path),
        "CI_API_V4_URL": f"http://127.0.0.1:{fake_gitlab.server_port}",
        "CI_PROJECT_DIR": str(clone_directory),
        "CI_PROJECT_ID": "1",
        "CI_MERGE_REQUEST_IID": "2",
        "SEALIFT_DIR": str(kit_host_directory),
        "GITLAB_TOKEN": "token",
    }


def run_gitlab_job(clone_directory, env):
    job = yaml.safe_load((clone_directory / ".gitlab-ci.yml").read_text())["pulumi-preview"]
    (stack_name,) = job["parallel"]["matrix"][0]["STACK"]
    script = "\n".join([*job["before_script"], *job["script"]])
    job_env = job["variables"] | {"STACK": stack_name} | env
    return run_script(["bash", "-eo", "pipefail"], script, clone_directory, job_env)


def test_gitlab_job_posts_preview_without_outputs(clone_directory, gitlab_env, fake_gitlab):
    result = run_gitlab_job(clone_directory, gitlab_env)
    assert result.returncode == 0, result.stdout
    ((path, token, body),) = fake_gitlab.notes
    assert path == "/projects/1/merge_requests/2/notes"
    assert token == "token"
    assert "KnativeServing: (create)" in body
    assert "--outputs:--" not in body
    assert "not-a-real-one" not in body
    assert [line for line in body.splitlines()[2:] if not line.startswith("    ")] == []


def test_gitlab_job_posts_failure_without_backend_password(clone_directory, gitlab_env, fake_gitlab):
    backend_url = f"postgres://pulumi:hunter2@{reserve_closed_address()}/state?sslmode=disable"
    result = run_gitlab_job(clone_directory, gitlab_env | {"PULUMI_BACKEND_URL": backend_url})
    assert result.returncode != 0
    ((_, _, body),) = fake_gitlab.notes
    assert "connection refused" in body
    assert "postgres://***@" in body
    assert "hunter2" not in body


def test_gitlab_job_names_variable_that_pipeline_did_not_receive(clone_directory, gitlab_env):
    del gitlab_env["KUBECONFIG"]
    result = run_gitlab_job(clone_directory, gitlab_env)
    assert result.returncode == 1
    assert "KUBECONFIG is not set" in result.stdout
