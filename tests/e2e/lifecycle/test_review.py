"""`sealift review` names the resources that the real `pulumi preview` names."""

import json
import shutil

import pytest
import yaml

from sealift.kubernetes.objects import create_object
from tests.support.connected_host import DEV_WORKLOAD_IMAGES, edit_yaml_file, lock_dev_contents
from tests.support.fake_release import build_config_map, commit_all_files


def build_deployment(label):
    template = {
        "metadata": {"labels": {"app": label}},
        "spec": {"containers": [{"name": "app", "image": DEV_WORKLOAD_IMAGES[1]}]},
    }
    spec = {"selector": {"matchLabels": {"app": label}}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "plain", "namespace": "demo"},
        "spec": spec,
    }


def write_versioned_objects(project, revision):
    """Write objects whose change from `revision` 0 to 1 is a replacement or an update by a rule of its own."""
    pod_spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": DEV_WORKLOAD_IMAGES[1]}]}
    job_spec = {"template": {"spec": pod_spec}}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "plain"}
    autoscaler_spec = {"maxReplicas": 2, "scaleTargetRef": target}
    manifests = [
        create_object("batch/v1", "Job", "rerun", "demo", spec=job_spec | {"backoffLimit": revision}),
        create_object(
            "batch/v1", "Job", "expiring", "demo", spec=job_spec | {"ttlSecondsAfterFinished": 9000 + revision}
        ),
        create_object("batch/v1", "Job", f"renamed-{revision}", "demo", spec=job_spec),
        create_object(f"autoscaling/v{revision + 1}", "HorizontalPodAutoscaler", "plain", "demo", spec=autoscaler_spec),
        create_object("v1", "ConfigMap", "frozen", "demo", data={"revision": str(revision)}, immutable=bool(revision)),
    ]
    (project.path / "stacks/dev/workloads/versioned.yaml").write_text(yaml.safe_dump_all(manifests))


def write_claim(project, access_mode):
    spec = {"accessModes": [access_mode], "resources": {"requests": {"storage": "1Gi"}}}
    claim = create_object("v1", "PersistentVolumeClaim", "data", "demo", spec=spec)
    (project.path / "stacks/dev/workloads/claim.yaml").write_text(yaml.safe_dump(claim))


def restore_project(project, base_directory):
    shutil.rmtree(project.path)
    shutil.copytree(base_directory, project.path, symlinks=True)


def change_workloads(project):
    """Cause an update, a replacement, a deletion, and a creation in a new namespace."""
    workloads_directory = project.path / "stacks/dev/workloads"
    edit_yaml_file(workloads_directory / "web.yaml", lambda manifest: manifest["spec"].update(replicas=2))
    (workloads_directory / "plain.yaml").write_text(yaml.safe_dump(build_deployment("other")))
    (workloads_directory / "hello.yaml").unlink()
    config_map = build_config_map("new", {"a": "b"})
    config_map["metadata"]["namespace"] = "team-b"
    (workloads_directory / "new.yaml").write_text(yaml.safe_dump(config_map))
    write_versioned_objects(project, revision=1)


def change_platform(project):
    """Upgrade Serving, enable Eventing, and set a Helm value."""
    values = {"knative_operator": {"knative_operator": {"podAnnotations": {"team": "platform"}}}}
    changes = {"serving": {"version": "1.15"}, "eventing": {}, "operator": {"values": values}}
    edit_yaml_file(project.path / "stacks/dev/contents.yaml", lambda contents: contents["knative"].update(changes))


def change_site(project):
    """Use another prefix in the registry, and set a domain."""

    def edit_site(data):
        data["config"]["sealift:registry"]["url"] += "-two"
        data["config"]["sealift:ingress"] = {"domain": "apps.test"}

    edit_yaml_file(project.path / "Pulumi.dev.yaml", edit_site)


@pytest.fixture(scope="module")
def base_directory(fake_upstream, project, cluster, registry):
    """A copy of the project as it was installed and committed."""
    (project.path / "stacks/dev/workloads/plain.yaml").write_text(yaml.safe_dump(build_deployment("plain")))
    write_versioned_objects(project, revision=0)
    write_claim(project, "ReadWriteOnce")
    lock_dev_contents(project, fake_upstream, fake_upstream.publish_module_release(), serving={"version": "1.14"})
    project.configure_stack("dev", cluster, registry, online=True)
    project.run_pulumi("up", "--yes", "--skip-preview")
    commit_all_files(project.path)
    return shutil.copytree(project.path, project.directory / "base", symlinks=True)


@pytest.mark.parametrize("apply_change", [change_workloads, change_platform, change_site])
def test_review_and_preview_name_the_same_resources(base_directory, project, apply_change):
    restore_project(project, base_directory)
    apply_change(project)
    project.run_sealift("lock")
    (review,) = json.loads(project.run_sealift("review", "--base", "HEAD", "--json").stdout)["stacks"]
    previewed_changes = set()
    for step in json.loads(project.run_pulumi("preview", "--json").stdout)["steps"]:
        qualified_type, name = step["urn"].split("::")[2:]
        package, _, kind = qualified_type.rpartition("$")[2].split(":")
        # Components and the destroy guard exist only in Pulumi's state.
        if step["op"] in ("create", "update", "replace", "delete") and package != "sealift" and kind != "Guard":
            previewed_changes.add((step["op"], kind, name))
    assert len(previewed_changes) > 4
    reviewed_changes = {(change["action"], change["kind"], change["name"]) for change in review["changes"]}
    assert reviewed_changes == previewed_changes


def test_moving_config_to_the_project_file_changes_nothing(base_directory, project):
    restore_project(project, base_directory)
    (project.path / "sites").mkdir()
    stack_file = (project.path / "Pulumi.dev.yaml").rename(project.path / "sites/Pulumi.dev.yaml")
    stack_data = yaml.safe_load(stack_file.read_text())
    project_config = {
        "sealift:cluster": {"value": stack_data["config"].pop("sealift:cluster")},
        "sealift:registry.url": stack_data["config"]["sealift:registry"].pop("url"),
    }
    stack_file.write_text(yaml.safe_dump(stack_data))
    edit_yaml_file(
        project.path / "Pulumi.yaml", lambda data: data.update(stackConfigDir="sites", config=project_config)
    )

    assert json.loads(project.run_sealift("review", "--base", "HEAD", "--json").stdout)["stacks"] == []
    assert json.loads(project.run_sealift("status", "--json").stdout)["healthy"]


def test_review_predicts_the_failed_update_of_a_claim(base_directory, project):
    """Runs last, because the failed update changes the state."""
    restore_project(project, base_directory)
    write_claim(project, "ReadWriteMany")
    review = project.run_sealift("review", "--base", "HEAD", check=False)
    update = project.run_pulumi("up", "--yes", "--skip-preview", check=False)

    assert review.returncode == 1
    assert "PersistentVolumeClaim demo/data: spec.accessModes cannot change" in review.stdout
    assert update.returncode != 0
    assert "spec is immutable after creation" in update.stdout
