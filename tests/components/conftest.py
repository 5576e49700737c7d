"""These tests run the components under Pulumi's mocks, with no cluster and no registry."""

import json
import re

import pytest

from sandbox.upstream.rco_release import build_rco_release_files
from sealift.config import Contents
from sealift.kubernetes.objects import create_object
from tests.support.fake_release import SITE, FakeReleaseProject, build_knative_service

RCO_VERSION = "1.6.2"
RUNTIME_COMPONENT = create_object(
    "rc.app.stacks/v1",
    "RuntimeComponent",
    "web",
    "team-a",
    spec={"applicationImage": "apps.test/hello:1", "manageTLS": False},
)


@pytest.fixture(scope="module", autouse=True)
def module_monkeypatch(tmp_path_factory):
    """A `MonkeyPatch` that lasts for the module, and that has made every cluster unreachable."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("KUBECONFIG", str(tmp_path_factory.mktemp("kubeconfig") / "absent"))
        yield monkeypatch


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory, module_monkeypatch):
    """The working directory: a locked project with every component, whose config has the password "hunter2"."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        project = FakeReleaseProject(tmp_path_factory.mktemp("project"), monkeypatch)
        source_url = Contents().sources.runtime_component_operator
        for file_name, text in build_rco_release_files(RCO_VERSION).items():
            project.files[f"{source_url}/{RCO_VERSION}/kubectl/{file_name}"] = text.encode()
            for image in re.findall(r"image: (\S+)", text):
                project.add_image(image)
        project.write_project({"knative": {"eventing": {}}}, [build_knative_service("hello"), RUNTIME_COMPONENT])
        project.run_lock()
    site = SITE | {"registry": SITE["registry"] | {"password": "hunter2"}}
    config = {f"sealift:{key}": json.dumps(value) for key, value in site.items()}
    module_monkeypatch.setenv("PULUMI_CONFIG", json.dumps(config))
    module_monkeypatch.chdir(project.root)
    return project.root
