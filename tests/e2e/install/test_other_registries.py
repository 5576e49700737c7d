"""A full install from a bundle through zot and through Gitea, each with TLS and a pull-only account."""

import json

import pytest

from sandbox.objects import is_condition_true
from sandbox.other_registries import GiteaRegistry, ZotRegistry
from tests.support.connected_host import bundle_dev_contents

pytestmark = pytest.mark.stress


@pytest.fixture(params=[GiteaRegistry, ZotRegistry], ids=["gitea", "zot"])
def other_registry(request, tmp_path):
    with request.param(tmp_path) as registry:
        if isinstance(registry, GiteaRegistry):
            registry.create_organization("mirror")
        yield registry


def test_install_is_healthy_and_the_next_update_needs_no_bundle(
    other_registry, fake_upstream, create_project, start_cluster
):
    project = create_project()
    cluster = start_cluster()
    bundle_path = bundle_dev_contents(project, fake_upstream, fake_upstream.publish_module_release())
    project.configure_stack("dev", cluster, other_registry, bundle=bundle_path, pullSecrets=None)

    output = project.run_pulumi("up", "--yes", "--skip-preview").stdout
    assert "not mirrored" not in output
    assert "cannot pull from" not in output
    (service,) = cluster.get_object("ksvc")["items"]
    assert is_condition_true(service, "Ready")
    report = json.loads(project.run_sealift("status", "--json").stdout)
    assert report["healthy"]
    assert [note for note in report["notes"] if "SBOM" in note] == []

    bundle_path.unlink()
    project.run_pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")
    cluster.stop()
