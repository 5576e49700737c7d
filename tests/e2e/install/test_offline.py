"""The commands that need no bundle, registry or cluster: `lock`, `preview` and validation."""

import json
import re

import pytest

from sealift.core.yaml_loader import parse_documents
from sealift.knative.operator_manifests import apply_overrides
from sealift.plan.builder import build_plan_from_files
from sealift.project.stack import Stack
from tests.support.connected_host import configure_unreachable_site, edit_yaml_file, lock_dev_contents

EVENT_SOURCES = ["ceph", "github", "gitlab", "kafka", "rabbitmq", "redis"]


def get_resource_name(kubernetes_object):
    """Return the name of the object's Pulumi resource: `namespace/name`, or `name` if it is cluster-scoped."""
    metadata = kubernetes_object["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if metadata.get("namespace") else metadata["name"]


def read_release_objects(kodata_directory, subdirectories):
    paths = [*(kodata_directory / subdirectory).rglob("*.yaml") for subdirectory in subdirectories]
    documents = [*parse_documents(path.read_bytes(), "", strict=False) for path in paths]
    return [document.data for document in documents]


def test_new_stack_previews_every_object_without_registry_or_cluster(upstream_directory, fake_upstream, create_project):
    project = create_project()
    version = fake_upstream.publish_real_release("1.23.0")
    lock_dev_contents(project, fake_upstream, version, eventing={"sources": EVENT_SOURCES})
    configure_unreachable_site(project)

    steps = json.loads(project.run_pulumi("preview", "--json").stdout)["steps"]

    previewed_names = {step["urn"].rpartition("::")[2] for step in steps}
    plan = build_plan_from_files(Stack.load(project.path, "dev"))
    planned_names = {get_resource_name(kubernetes_object) for kubernetes_object in plan.iter_objects()}
    assert len(planned_names) > 20
    assert previewed_names >= {*planned_names, "knative-operator", "platform", "workloads"}


@pytest.mark.parametrize(
    ("version", "event_sources"),
    [("1.18.0", [name for name in EVENT_SOURCES if name != "kafka"]), ("1.23.0", EVENT_SOURCES)],
)
def test_overrides_replace_every_upstream_image_of_real_release(
    upstream_directory, fake_upstream, create_project, version, event_sources
):
    project = create_project()
    fake_upstream.publish_real_release(version)
    lock_dev_contents(project, fake_upstream, version, eventing={"sources": event_sources})
    configure_unreachable_site(project)
    plan = build_plan_from_files(Stack.load(project.path, "dev"))

    kodata_directory = upstream_directory / "knative-operator" / version / "kodata"
    minor_version = version.rpartition(".")[0]
    serving_directories = ["knative-serving", f"ingress/{minor_version}/kourier"]
    eventing_directories = ["knative-eventing", *(f"eventing-source/{minor_version}/{name}" for name in event_sources)]
    for installation, directories in ((plan.serving, serving_directories), (plan.eventing, eventing_directories)):
        release_objects = read_release_objects(kodata_directory, directories)
        spec = installation.resource["spec"]
        overridden_objects = [apply_overrides(release_object, spec) for release_object in release_objects]
        assert "gcr.io/knative-releases" in json.dumps(release_objects)
        assert not re.search(r"gcr\.io/knative-releases|docker\.io/envoyproxy", json.dumps(overridden_objects))


def test_unknown_site_key_is_reported_without_traceback(fake_upstream, create_project):
    project = create_project()
    lock_dev_contents(project, fake_upstream, fake_upstream.publish_module_release())
    site_path = configure_unreachable_site(project)
    edit_yaml_file(site_path, lambda site: site["config"].update({"sealift:timeout": {"serving": "5m"}}))

    expected_pattern = r"Pulumi.dev.yaml:\d+: config.sealift:timeout: unknown key.*\n +Fix: Did you mean timeouts\?"
    for result in (project.run_pulumi("preview", check=False), project.run_sealift("status", check=False)):
        assert result.returncode != 0
        assert re.search(expected_pattern, result.stdout)
        assert "Traceback" not in result.stdout


def test_lock_and_bundle_reject_spec_that_violates_operator_crd(fake_upstream, create_project):
    project = create_project()
    version = fake_upstream.publish_module_release()
    lock_dev_contents(project, fake_upstream, version, serving={"spec": {"high-availability": {"replicas": 3}}})
    invalid_spec = {"high-availability": {"replicas": "3"}, "deployment": []}
    contents_path = project.path / "stacks/dev/contents.yaml"
    edit_yaml_file(contents_path, lambda contents: contents["knative"]["serving"].update(spec=invalid_spec))

    for command in ("lock", "bundle"):
        output = project.run_sealift(command, check=False).stdout
        assert re.search(
            r"contents.yaml:\d+: knative.serving.spec.high-availability.replicas: expected an integer", output
        )
        assert re.search(r"spec.deployment: unknown field.*\n +Fix: Did you mean deployments\?", output)
    assert list(project.path.glob("*.tar*")) == []
