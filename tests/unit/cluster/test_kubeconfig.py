"""An invalid kubeconfig is reported by location, without its content.

tests/e2e/lifecycle/test_kubeconfig.py covers valid ones.
"""

import os
import traceback

import pytest

from sealift.cluster.client import ClusterClient, ClusterUnreachableError
from sealift.cluster.kubeconfig import check_explicit_kubeconfig, list_context_names

SECRET = "hunter2"
USER_PREFIX = b"users:\n- name: admin\n  user:\n    "


@pytest.mark.parametrize(
    ("content", "expected_code", "expected_text"),
    [
        (USER_PREFIX + b"token: hunter2: x", "kubeconfig-invalid-yaml", "config:4:19: "),
        (USER_PREFIX + b'token: "hunter2', "kubeconfig-invalid-yaml", "/config:"),
        (USER_PREFIX + b"token: *hunter2", "kubeconfig-invalid-yaml", "/config:"),
        (USER_PREFIX + b"token: !hunter2", "kubeconfig-invalid-yaml", "/config:"),
        (USER_PREFIX + b"token: !!int hunter2", "kubeconfig-invalid-yaml", "/config:"),
        (USER_PREFIX + b"token: !!bool hunter2", "kubeconfig-invalid-yaml", "/config:"),
        (USER_PREFIX + b"token: hunter2\xff", "kubeconfig-invalid-yaml", "/config:"),
        (USER_PREFIX + b"token: [hunter2]", "kubeconfig-invalid-field", "users[0].user.token: "),
        (
            USER_PREFIX + b"token:hunter2",
            "kubeconfig-invalid-field",
            "users[0].user: invalid kubeconfig: expected a mapping",
        ),
        (USER_PREFIX + b"token: hunter2\n- name: admin", "kubeconfig-duplicate-name", '"admin"'),
        (USER_PREFIX + b"token: hunter2", "kubeconfig-context-missing", "context prod: "),
        (b"contexts: [{name: prod, context: {cluster: a}}]", "kubeconfig-server-missing", 'cluster "a"'),
        (b"hunter2", "kubeconfig-invalid-field", "config: invalid kubeconfig: expected a mapping"),
    ],
)
def test_error_names_the_location_and_omits_the_content(tmp_path, content, expected_code, expected_text):
    path = tmp_path / "config"
    path.write_bytes(content)
    with pytest.raises(ClusterUnreachableError) as raised:
        ClusterClient("prod", str(path)).request("GET", "/version")
    assert raised.value.code == expected_code
    assert expected_text in str(raised.value)
    assert SECRET not in "".join(traceback.format_exception(raised.value)).replace(str(tmp_path), "")


def test_explicit_path_must_exist(tmp_path):
    with pytest.raises(ClusterUnreachableError, match="No such file") as raised:
        ClusterClient("prod", str(tmp_path / "missing")).request("GET", "/version")
    assert raised.value.code == "kubeconfig-unreadable"


@pytest.mark.parametrize(
    ("working_directory", "user", "expected_fields"),
    [
        ("project", "{tokenFile: token, exec: {apiVersion: v1, command: ./plugin}}", ["tokenFile", "exec.command"]),
        ("project", "{tokenFile: /run/token, exec: {apiVersion: v1, command: plugin}}", []),
        (".", "{tokenFile: token}", []),
    ],
)
def test_check_reports_paths_that_the_provider_resolves_differently(
    tmp_path, monkeypatch, working_directory, user, expected_fields
):
    (tmp_path / "project").mkdir()
    (tmp_path / "config").write_text(
        "clusters: [{name: a, cluster: {server: 'https://127.0.0.1'}}]\n"
        "contexts: [{name: prod, context: {cluster: a, user: a}}]\n"
        f"users: [{{name: a, user: {user}}}]"
    )
    monkeypatch.chdir(tmp_path / working_directory)
    findings = check_explicit_kubeconfig("prod", str(tmp_path / "config"))
    assert [finding.location.rpartition(" ")[2] for finding in findings] == expected_fields


def test_list_context_names_merges_all_files(tmp_path, monkeypatch):
    texts_by_file_name = {"a": "contexts: [{name: prod}, {name: 2027-01-07}]", "b": "", "c": "contexts: [{name: dev}]"}
    for name, text in texts_by_file_name.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in [*texts_by_file_name, "missing"]))
    assert list_context_names() == ["2027-01-07", "dev", "prod"]
