"""Loading of manifests from files and directories."""

import json

import pytest

from sealift.core.errors import SealiftError
from sealift.core.yaml_loader import parse_documents
from sealift.core.yaml_writer import dump_yaml
from sealift.workloads.loader import load_workloads
from tests.support.workload_samples import (
    SAMPLES_DIRECTORY,
    format_manifest,
    format_runtime_component,
    load_manifest_text,
)

SAMPLE_TEXT = (SAMPLES_DIRECTORY / "components" / "settings.yaml").read_text()
SAMPLE_MANIFESTS = [document.data for document in parse_documents(SAMPLE_TEXT.encode(), "")]
SAMPLE_LIST = {"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": SAMPLE_MANIFESTS}
ANCHORED_TEXT = SAMPLE_TEXT.replace("team: checkout", "team: &t checkout").replace("owner: checkout", "owner: *t")


def write_files(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def load_files(directory, files):
    write_files(directory, files)
    return [document.data for document in load_workloads(directory, directory)]


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({"a.yaml": SAMPLE_TEXT.replace("\n", "\r\n")}, id="crlf"),
        pytest.param({"a.yaml": SAMPLE_TEXT.encode("utf-8-sig")}, id="bom"),
        pytest.param({"a.yaml": SAMPLE_TEXT.encode("utf-16")}, id="utf-16"),
        pytest.param({"a.yml": SAMPLE_TEXT}, id="yml"),
        pytest.param({"A.YAML": SAMPLE_TEXT}, id="upper-case"),
        pytest.param({"a.json": json.dumps(SAMPLE_LIST, indent="\t")}, id="json"),
        pytest.param({"a.json": json.dumps(SAMPLE_MANIFESTS)}, id="json-array"),
        pytest.param({"a.yaml": SAMPLE_TEXT.replace("replicas: 2", "replicas: 2.0")}, id="integral-float"),
        pytest.param({"a.yaml": dump_yaml(SAMPLE_LIST)}, id="list"),
        pytest.param(
            {f"{index}/deep/a.yaml": dump_yaml(manifest) for index, manifest in enumerate(SAMPLE_MANIFESTS)},
            id="subdirectories",
        ),
        pytest.param({"a.yaml": f"---\n# nothing\n---\n{SAMPLE_TEXT}---\n", "b.yaml": ""}, id="empty-documents"),
        pytest.param(
            {"a.yaml": SAMPLE_TEXT, "README.md": "# Shop", ".a.yaml.swp": "?", "._a.yaml": "\0"}, id="other-files"
        ),
        pytest.param({"a.yaml": ANCHORED_TEXT}, id="anchors"),
    ],
)
def test_file_format_and_layout_do_not_change_the_manifests(tmp_path, files):
    # JSON text distinguishes 2 from 2.0, and preserves the key order.
    assert json.dumps(load_files(tmp_path, files)) == json.dumps(SAMPLE_MANIFESTS)


def test_json_surrogate_escapes_are_decoded_once(tmp_path):
    manifest = SAMPLE_MANIFESTS[1] | {"data": {"emoji": "ship \U0001f6a2", "text": r"\ud83d\udea2"}}
    assert load_files(tmp_path, {"a.json": json.dumps(manifest)}) == [manifest]


def test_list_elements_keep_their_lines(tmp_path):
    text = "kind: List\nitems:\n- apiVersion: v1\n  kind: Secret\n  metadata:\n    name: a\n"
    (document,) = load_manifest_text(tmp_path, text)
    assert document.format_location("metadata", "name") == "workloads/app.yaml:6: metadata.name"


def test_only_namespaced_kinds_get_a_namespace(tmp_path):
    crd_spec = "spec: {group: example.com, scope: Cluster, names: {kind: Zone}}"
    text = (
        format_manifest("v1", "ConfigMap", "a")
        + format_manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "b", metadata="namespace: shop")
        + format_manifest("cert-manager.io/v1", "ClusterIssuer", "c")
        + format_manifest("example.com/v1", "Zone", "d")
        + format_manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "zones.example.com", crd_spec)
    )
    documents = load_manifest_text(tmp_path, text)
    assert [document.data["metadata"].get("namespace") for document in documents] == ["default", None, None, None, None]


def test_findings_of_all_files_are_reported_together(tmp_path):
    files = {
        "a.yaml": "a: [",
        "b.yaml": "replicas: 2",
        "c.yaml": "kind: Pod\napiVersion: v1",
        "kustomization.yaml": "a: b",
    }
    with pytest.raises(SealiftError) as raised:
        load_files(tmp_path, files)
    assert [(finding.location, finding.code) for finding in raised.value.findings] == [
        ("a.yaml:2", "invalid-yaml"),
        ("b.yaml:1", "not-a-manifest"),
        ("c.yaml:1: metadata.name", "missing-field"),
        ("kustomization.yaml:1", "kustomization"),
    ]


def test_linked_directory_with_a_cycle_is_read_once(tmp_path):
    shared_directory = tmp_path / "shared"
    write_files(shared_directory, {"a.yaml": format_runtime_component()})
    (shared_directory / "cycle").symlink_to(shared_directory)
    directory = tmp_path / "workloads"
    directory.mkdir()
    (directory / "link").symlink_to(shared_directory)
    assert [document.name for document in load_workloads(directory, tmp_path)] == ["workloads/link/a.yaml"]


def test_missing_directory_has_no_workloads(tmp_path):
    assert load_workloads(tmp_path / "absent", tmp_path) == []


@pytest.mark.parametrize("link_path", ["workloads", "workloads/team"])
def test_dangling_directory_link_is_rejected(tmp_path, link_path):
    link = tmp_path / link_path
    link.parent.mkdir(exist_ok=True)
    link.symlink_to("../removed")
    with pytest.raises(SealiftError) as raised:
        load_workloads(tmp_path / "workloads", tmp_path)
    assert raised.value.code == "dangling-link"
    assert "../removed" in raised.value.message
