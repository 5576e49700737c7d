"""Object identity, Job runs and Secret metadata on the real engine and API server.

Each fixture performs one update on top of the previous fixture's, and returns what the tests assert on.
"""

import base64
import json
from dataclasses import dataclass

import pytest

from sandbox.processes import wait_until
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from tests.support.installation import APP_IMAGE, Installation

NAMESPACE = "shop"
CRASHING_IMAGE = "example.com/lifecycle/crashing:1"
PASSWORD_BEFORE_ADOPTION = "password-before-adoption"
PASSWORD_AFTER_ADOPTION = "password-after-adoption"
PASSWORD_IN_EARLIER_STATE = "password-in-earlier-state"
PERSISTENT_OBJECTS = [("hpa", "web"), ("hpa", "duplicated"), ("gadget", "first"), ("secret", "moved")]


@dataclass
class UpdateResult:
    output: str
    exit_code: int
    created_jobs: list[str]
    uids: dict[tuple[str, str], str]
    status_findings: list[str]


def create_job(name, ttl=None, image=APP_IMAGE, **spec):
    container = {"name": "main", "image": image, "resources": {"limits": {"cpu": "0.5"}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    ttl_field = {} if ttl is None else {"ttlSecondsAfterFinished": ttl}
    return create_object(
        "batch/v1", "Job", name, NAMESPACE, spec={"template": template, "backoffLimit": 0} | ttl_field | spec
    )


def create_secret(name, password):
    return create_object("v1", "Secret", name, NAMESPACE, stringData={"password": password})


def create_manifests(autoscaling_version, gadget_version):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [
        {"name": name, "served": True, "storage": name == "v1alpha3", "schema": schema}
        for name in ("v1alpha3", "stable")
    ]
    names = {"kind": "Gadget", "plural": "gadgets"}
    crd_spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions}
    hpa_spec = {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    return [
        create_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "gadgets.example.com", spec=crd_spec),
        create_object(f"example.com/{gadget_version}", "Gadget", "first", NAMESPACE, spec={"size": 1}),
        create_object(f"autoscaling/{autoscaling_version}", "HorizontalPodAutoscaler", "web", NAMESPACE, spec=hpa_spec),
        create_object(
            f"autoscaling/{autoscaling_version}", "HorizontalPodAutoscaler", "duplicated", NAMESPACE, spec=hpa_spec
        ),
        create_secret("adopted", f"planned-with-{gadget_version}"),
        create_secret("moved", "planned"),
        create_job("expiring", ttl=0),
        create_job("retained"),
        create_job("legacy", ttl=0),
    ]


def list_job_uids(installation):
    return {job["metadata"]["name"]: job["metadata"]["uid"] for job in installation.cluster.get_object("jobs")["items"]}


def run_update(installation, manifests, *flags):
    """Run `pulumi up` with `manifests`, then wait until Kubernetes has deleted each Job that has a TTL."""
    manifest_file = installation.project.path / "stacks/prod/workloads/all.yaml"
    manifest_file.write_text("\n---\n".join(map(json.dumps, manifests)))
    audit_position = installation.cluster.get_audit_position()
    process = installation.project.run_pulumi("up", "--yes", "--skip-preview", "--diff", *flags, check=False)
    writes = installation.cluster.list_writes(audit_position)
    assert "Traceback" not in process.stdout, process.stdout
    expiring_job_names = {
        manifest["metadata"]["name"] for manifest in manifests if "ttlSecondsAfterFinished" in manifest.get("spec", {})
    }
    wait_until(
        lambda: not expiring_job_names & list_job_uids(installation).keys(), "the Jobs to expire", timeout_seconds=30
    )
    return UpdateResult(
        output=process.stdout,
        exit_code=process.returncode,
        created_jobs=sorted(write.name for write in writes if write.resource == "jobs" and write.status == 201),
        uids={(kind, name): installation.get_uid(kind, name, NAMESPACE) for kind, name in PERSISTENT_OBJECTS},
        status_findings=installation.list_findings(),
    )


def simulate_earlier_releases(installation):
    """Rewrite the state and the cluster to what other parents, and release 0.1.0, leave behind."""
    state = json.loads(installation.project.run_pulumi("stack", "export").stdout)
    resources = state["deployment"]["resources"]

    def find_resource(urn_suffix):
        return next(resource for resource in resources if resource["urn"].endswith(urn_suffix))

    # A Secret that another component registered.
    secret = find_resource(":Secret::shop/moved")
    secret["parent"] = find_resource(":PullSecrets::pull-secrets")["urn"]
    old_urn = secret["urn"]
    new_urn = old_urn.replace(":Workloads$", ":PullSecrets$")

    # A Secret whose metadata is not encrypted.
    adopted_secret = find_resource(":Secret::shop/adopted")
    adopted_secret["additionalSecretOutputs"].remove("metadata")
    last_applied = json.dumps(create_secret("adopted", PASSWORD_IN_EARLIER_STATE))
    annotations = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": last_applied}}
    adopted_secret["outputs"]["metadata"] = merge_mappings(adopted_secret["inputs"]["metadata"], annotations)

    # An update that created the resource for a new API version, and failed before it deleted the old one.
    hpa = find_resource(":HorizontalPodAutoscaler::shop/duplicated")
    duplicate = json.loads(json.dumps(hpa).replace("autoscaling/v1", "autoscaling/v2"))
    resources.insert(resources.index(hpa) + 1, duplicate)

    # A Job that was applied with its TTL, and has no recorded result.
    job = find_resource(":Job::shop/legacy")
    for manifest in (job["inputs"], job["outputs"], job["outputs"]["__inputs"]):
        manifest["spec"]["ttlSecondsAfterFinished"] = 0
        annotations = manifest["metadata"]["annotations"]
        manifest["metadata"]["annotations"] = {key: annotations[key] for key in annotations if "sealift/" not in key}
    config_map = find_resource(":ConfigMap::shop/sealift-job-legacy")
    resources.remove(config_map)
    for resource in resources:
        resource["dependencies"] = [urn for urn in resource.get("dependencies", []) if urn != config_map["urn"]]
    installation.cluster.run_kubectl("delete", "configmap", "sealift-job-legacy", "--namespace", NAMESPACE)

    installation.project.run_pulumi("stack", "import", stdin=json.dumps(state).replace(old_urn, new_urn))


@pytest.fixture(scope="module")
def installation(project, cluster, registry, fake_upstream):
    fake_upstream.publish_image(APP_IMAGE)
    fake_upstream.publish_image(CRASHING_IMAGE)
    cluster.crash_images("crashing")
    installation = Installation(project, cluster, registry)
    installation.write_and_lock(
        {"knative": False, "images": [APP_IMAGE, CRASHING_IMAGE]}, *create_manifests("v1", "v1alpha3")
    )
    installation.apply_objects(
        create_object("v1", "Namespace", NAMESPACE), create_secret("adopted", PASSWORD_BEFORE_ADOPTION)
    )
    installation.configure(adopt=installation.get_uid("namespace", "kube-system"))
    return installation


@pytest.fixture(scope="module")
def first_update(installation):
    result = run_update(installation, create_manifests("v1", "v1alpha3"))
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def preview_after_expiry(installation, first_update):
    return installation.project.run_pulumi("preview", "--expect-no-changes", check=False)


@pytest.fixture(scope="module")
def refreshing_preview_of_earlier_state(installation, preview_after_expiry):
    simulate_earlier_releases(installation)
    return installation.project.run_pulumi("preview", "--refresh", check=False)


@pytest.fixture(scope="module")
def version_update(installation, refreshing_preview_of_earlier_state):
    result = run_update(installation, create_manifests("v2", "stable"))
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def refreshing_update(installation, version_update):
    """A refresh that finds expired Jobs, and a Secret that kubectl has applied."""
    installation.apply_objects(create_secret("moved", PASSWORD_AFTER_ADOPTION))
    result = run_update(installation, create_manifests("v2", "stable"), "--refresh")
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def changed_manifests():
    manifests = {manifest["metadata"]["name"]: manifest for manifest in create_manifests("v2", "stable")}
    manifests["expiring"] = create_job("expiring", ttl=0, backoffLimit=1)
    manifests["retained"] = create_job("retained", backoffLimit=1)
    return list(manifests.values())


@pytest.fixture(scope="module")
def spec_update(installation, refreshing_update, changed_manifests):
    result = run_update(installation, changed_manifests)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def replacing_update(installation, spec_update, changed_manifests):
    """Make the engine create an expired Job, as a refresh that sealift did not detect would."""
    return run_update(installation, changed_manifests, "--replace", "**:Job::shop/expiring")


@pytest.fixture(scope="module")
def failed_update(installation, replacing_update, changed_manifests):
    """Add a Job that fails. A short timeout ends the update before the grace period for failures does."""
    installation.set_config("timeouts.workloads", "8")
    manifests = [*changed_manifests, create_job("failing", ttl=0, image=CRASHING_IMAGE)]
    return run_update(installation, manifests, "--refresh")


def test_first_update_runs_each_job(first_update):
    assert first_update.created_jobs == ["expiring", "legacy", "retained"]


def test_status_accepts_job_that_succeeded_and_expired(first_update):
    assert first_update.status_findings == []


def test_expired_job_shows_no_change_in_preview(preview_after_expiry):
    assert preview_after_expiry.returncode == 0, preview_after_expiry.stdout


def test_change_of_api_version_or_parent_keeps_objects(first_update, version_update):
    assert version_update.uids == first_update.uids


def test_refresh_is_rejected_until_job_of_earlier_release_is_recorded(refreshing_preview_of_earlier_state):
    assert refreshing_preview_of_earlier_state.returncode != 0
    assert "Job shop/legacy: the Job expired under sealift 0.1.0" in refreshing_preview_of_earlier_state.stdout


def test_update_of_earlier_state_reruns_no_job(version_update):
    assert version_update.created_jobs == []


def test_refresh_reruns_no_finished_job(refreshing_update):
    assert refreshing_update.created_jobs == []


def test_status_is_healthy_after_change_of_api_version(version_update):
    assert version_update.status_findings == []


def test_changed_spec_reruns_expired_and_retained_jobs(spec_update):
    assert spec_update.created_jobs == ["expiring", "retained"]


def test_dropping_duplicate_resource_keeps_object(first_update, refreshing_update):
    assert refreshing_update.uids == first_update.uids


def test_creation_of_expired_job_is_rejected(replacing_update):
    assert replacing_update.created_jobs == []
    assert "Job shop/expiring: the Job has already run with this spec" in replacing_update.output


def test_changed_spec_runs_only_once(failed_update):
    assert failed_update.created_jobs == ["failing"]


def test_update_fails_for_job_that_failed_and_expired(failed_update):
    assert failed_update.exit_code != 0
    assert "Job shop/failing: the Job failed, and has since been deleted" in failed_update.output


def test_status_reports_job_that_failed_and_expired(failed_update):
    (finding,) = failed_update.status_findings
    assert finding.startswith("Job shop/failing: the Job failed")


def test_diff_does_not_print_last_applied_configuration_of_earlier_state(version_update):
    assert ":Secret::shop/adopted]" in version_update.output
    assert PASSWORD_IN_EARLIER_STATE not in version_update.output


@pytest.mark.parametrize("password", [PASSWORD_BEFORE_ADOPTION, PASSWORD_AFTER_ADOPTION])
def test_last_applied_configuration_reaches_no_output_or_state_file(
    installation, first_update, refreshing_update, spec_update, failed_update, password
):
    state_files = [path for path in (installation.project.directory / "state").rglob("*") if path.is_file()]
    assert {"stacks", "history", "backups"} <= {part for path in state_files for part in path.parts}
    texts = {str(path): path.read_text() for path in state_files}
    for index, update in enumerate([first_update, refreshing_update, spec_update, failed_update]):
        texts[f"output of update {index}"] = update.output
    encodings = (password, base64.b64encode(password.encode()).decode())
    leaking_sources = [source for source, text in texts.items() if any(encoding in text for encoding in encodings)]
    assert leaking_sources == []
