"""An image may be missing for the locked platforms that its pods exclude."""

import pytest
import yaml

from sandbox.upstream.rco_release import build_rco_release_files
from sealift.config.contents import Sources
from sealift.core.errors import SealiftError
from sealift.kubernetes.objects import create_object

CONTENTS = {"knative": False, "platforms": ["linux/amd64", "linux/arm64"]}
AMD64_IMAGE = "apps.test/amd64-only:1"


def build_pod(name, architecture=None):
    spec = {"containers": [{"name": "main", "image": AMD64_IMAGE}]}
    if architecture:
        spec["nodeSelector"] = {"kubernetes.io/arch": architecture}
    return create_object("v1", "Pod", name, "team", spec=spec)


def test_lock_accepts_an_image_whose_pods_are_confined_to_its_platform(fake_project):
    fake_project.add_image(AMD64_IMAGE)
    lock = fake_project.write_project(CONTENTS, [build_pod("confined", "amd64")]).run_lock()
    assert lock.pins[AMD64_IMAGE].platforms == ("linux/amd64",)


@pytest.mark.parametrize("architecture", [None, "arm64"])
def test_lock_rejects_an_image_if_one_pod_can_run_on_a_missing_platform(fake_project, architecture):
    fake_project.add_image(AMD64_IMAGE)
    fake_project.write_project(CONTENTS, [build_pod("confined", "amd64"), build_pod("other", architecture)])
    with pytest.raises(SealiftError) as raised:
        fake_project.run_lock()
    assert raised.value.code == "platform-not-found"


def test_lock_accepts_an_rco_image_that_its_manifest_confines(fake_project):
    rco_image = fake_project.add_image("icr.io/appcafe/runtime-component-operator:1.6.2")
    for name, text in build_rco_release_files("1.6.2").items():
        manifests = list(yaml.safe_load_all(text))
        for deployment in (manifest for manifest in manifests if manifest["kind"] == "Deployment"):
            deployment["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/arch": "amd64"}
        url = f"{Sources().runtime_component_operator}/1.6.2/kubectl/{name}"
        fake_project.files[url] = yaml.safe_dump_all(manifests).encode()
    lock = fake_project.write_project(CONTENTS | {"runtimeComponents": {"version": "1.6.2"}}).run_lock()
    assert lock.pins[rco_image].platforms == ("linux/amd64",)
