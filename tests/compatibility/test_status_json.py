"""`sealift status --json` keeps the format of release 0.1.0, which printed the golden files.

The command runs in process against a fake API server. Messages and hints may be reworded, so only their type is pinned.
"""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from sandbox.upstream.rco_release import build_rco_release_files
from sealift import oci
from sealift.cli import sealift
from sealift.cluster.client import ClusterUnreachableError
from sealift.config.contents import Sources
from sealift.kubernetes.objects import create_object
from sealift.status import collector
from tests.support.fake_cluster import FakeClusterClient, build_live_object
from tests.support.fake_installation import build_installed_objects
from tests.support.fake_release import build_knative_service

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"
RCO_VERSION = "1.6.2"


@pytest.fixture
def plan(fake_project, monkeypatch):
    """The plan of a project that has every optional part. The project is the working directory."""
    fake_project.add_image(f"icr.io/appcafe/runtime-component-operator:{RCO_VERSION}")
    for name, text in build_rco_release_files(RCO_VERSION).items():
        fake_project.files[f"{Sources().runtime_component_operator}/{RCO_VERSION}/kubectl/{name}"] = text.encode()
    contents = {"knative": {"version": "1.18.0", "eventing": True}, "runtimeComponents": {"version": RCO_VERSION}}
    fake_project.write_project(contents, [build_knative_service("hello")]).run_lock()
    monkeypatch.chdir(fake_project.root)
    return fake_project.build_plan()


def build_pod(name, status):
    spec = {"containers": [{"name": "main", "image": "other.test/tool:1"}]}
    return build_live_object(create_object("v1", "Pod", name, "team-a", spec=spec, status=status))


def build_healthy_objects(plan):
    return [*build_installed_objects(plan), build_pod("running", {"phase": "Running"})]


def build_unhealthy_objects(plan):
    removed_kinds = {"ServiceAccount", "Deployment"}
    unschedulable_status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no GPU"}]}
    return [
        *(live_object for live_object in build_healthy_objects(plan) if live_object["kind"] not in removed_kinds),
        build_pod("pending", unschedulable_status),
    ]


def raise_unreachable(*_arguments, **_options):
    raise ClusterUnreachableError("context dev", "connection refused", "Check the network.", code="cluster-unreachable")


def replace_prose_with_types(report):
    """Return `report` with the type of each message, hint and note. `parts` becomes a list, to compare its order."""
    parts = [
        (title, [finding | {key: type(finding[key]) for key in ("cause", "cure")} for finding in findings])
        for title, findings in report["parts"].items()
    ]
    return report | {"parts": parts, "notes": [type(note) for note in report["notes"]]}


@pytest.mark.parametrize(
    ("scenario", "build_objects", "expected_exit_code"),
    [
        ("healthy", build_healthy_objects, 0),
        ("unhealthy", build_unhealthy_objects, 1),
        ("not-installed", lambda _plan: [], 1),
        ("unreachable", lambda _plan: [], 1),
    ],
)
def test_status_json_matches_the_released_format(plan, monkeypatch, scenario, build_objects, expected_exit_code):
    fake_client = FakeClusterClient(build_objects(plan))
    if scenario == "unreachable":
        fake_client.request = raise_unreachable
    monkeypatch.setattr(collector, "ClusterClient", lambda *_: fake_client)
    missing_pins = plan.images["workloads"] if scenario == "unhealthy" else []
    monkeypatch.setattr(oci, "find_missing_images", lambda *_: missing_pins)
    monkeypatch.setattr(oci.RegistryClient, "require_access", lambda *_: None)

    result = CliRunner().invoke(sealift, ["status", "--json"], catch_exceptions=False)

    expected_report = json.loads((GOLDEN_DIRECTORY / f"status-{scenario}.json").read_text())
    report = json.loads(result.stdout)
    codes = [finding.pop("code") for findings in report["parts"].values() for finding in findings]  # Added after 0.1.0.
    assert all(re.fullmatch("[a-z]+(-[a-z]+)+", code) for code in codes)
    assert replace_prose_with_types(report) == replace_prose_with_types(expected_report)
    assert result.exit_code == expected_exit_code
