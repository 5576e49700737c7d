"""Damage to an installation that `sealift status` reports, and that `pulumi up --refresh` repairs."""

import json

import pytest

from sandbox.processes import wait_until
from sealift.kubernetes.objects import create_object
from tests.support.installation import APP_IMAGE, PULL_SECRET_NAME, Installation, build_knative_service

ARM_IMAGE = "example.com/lifecycle/arm:1"


@pytest.fixture(scope="module")
def prod(project, start_cluster, start_registry, fake_upstream):
    """Serving and one Knative Service. The registry is the module's own, because the tests damage it."""
    fake_upstream.publish_image(APP_IMAGE)
    installation = Installation(project, start_cluster(), start_registry(auth="token"))
    contents = {"knative": {"version": fake_upstream.publish_module_release()}}
    installation.write_and_lock(contents, build_knative_service("hello", "team"))
    installation.configure()
    installation.run_up()
    return installation


def build_pod(name, image, pull_secret_name):
    spec = {"containers": [{"name": "main", "image": image}], "imagePullSecrets": [{"name": pull_secret_name}]}
    return create_object("v1", "Pod", name, "team", spec=spec)


def list_pod_and_secret_uids(installation):
    pod_uids = {pod["metadata"]["uid"] for pod in installation.list_active_pods()}
    return pod_uids | {installation.get_uid("secret", PULL_SECRET_NAME, "team")}


def wait_for_pull_diagnoses(installation, pod_count):
    """Wait until `status` reports `pod_count` pods that cannot pull, and return the diagnosis by pod name."""

    def get_diagnoses():
        diagnoses = {}
        for finding in installation.list_findings():
            if "cannot pull" in finding:
                location, _, diagnosis, *_ = finding.split(": ")
                diagnoses[location.partition("/")[2]] = diagnosis
        return diagnoses if len(diagnoses) == pod_count else None

    return wait_until(get_diagnoses, f"{pod_count} pods to fail to pull", 60)


def push_arm_image(installation, fake_upstream):
    """Push an image without the node's platform to `mirror/lifecycle/arm:1`."""
    project = installation.project
    registry = installation.registry
    fake_upstream.publish_image(ARM_IMAGE, platforms=["linux/arm64"])
    project.write_contents("arm", {"knative": False, "platforms": "all", "images": [ARM_IMAGE]})
    project.run_sealift("lock", "-s", "arm")
    project.run_sealift("bundle", "-s", "arm", "--no-kit", "-o", "arm.tar")
    (project.path / "config.json").write_text(registry.build_docker_config(push=True))
    project.env["DOCKER_CONFIG"] = str(project.path)
    try:
        project.run_sealift("push", "arm.tar", "--to", f"{registry.host}/mirror", "--ca-file", registry.ca_file)
    finally:
        del project.env["DOCKER_CONFIG"]


def test_one_update_repairs_the_registry_operator_serving_and_pull_secret(prod):
    assert prod.list_findings() == []
    original_spec = prod.serving["spec"]
    activator_image = original_spec["registry"]["override"]["activator/activator"]
    repository, _, digest = activator_image.partition("/")[2].partition("@")
    prod.registry.delete_manifest(repository, digest)
    prod.cluster.run_kubectl("delete", "deployment", "knative-operator", "-n", "knative-operator")
    prod.cluster.run_kubectl("scale", "deployment", "operator-webhook", "-n", "knative-operator", "--replicas=0")
    config = {"config-network": {"ingress-class": "other"}, "config-gc": {"min-non-active-revisions": "3"}}
    patch = json.dumps({"spec": {"config": config}})
    prod.cluster.run_kubectl(
        "patch", "knativeserving/knative-serving", "-n", "knative-serving", "--type=merge", "-p", patch
    )
    prod.cluster.run_kubectl("delete", "secret", PULL_SECRET_NAME, "-n", "team")

    findings_text = "\n".join(prod.list_findings())
    assert "serving/cmd/activator@" in findings_text
    assert "not mirrored: the registry does not serve the image" in findings_text
    assert "differs from the stack in spec.config.config-network.ingress-class, spec.config.config-gc" in findings_text
    assert f"Secret team/{PULL_SECRET_NAME}: the object does not exist" in findings_text
    assert "Deployment knative-operator/knative-operator: the object does not exist" in findings_text
    assert "Deployment knative-operator/operator-webhook: spec.replicas is 0" in findings_text

    assert "the update removes them: config.config-gc" in prod.run_up("--refresh")
    assert prod.list_findings() == []
    assert prod.serving["spec"] == original_spec
    prod.project.run_pulumi("preview", "--refresh", "--expect-no-changes")


def test_update_scales_up_knative_deployments_that_were_scaled_to_zero(prod):
    deployment_names = ("3scale-kourier-gateway", "activator")
    prod.cluster.run_kubectl("scale", "deployment", *deployment_names, "-n", "knative-serving", "--replicas=0")
    prod.cluster.run_kubectl(
        "set", "env", "deployment/knative-operator", "-n", "knative-operator", "METRICS_DOMAIN=edited"
    )

    findings_text = "\n".join(prod.list_findings())
    for name in deployment_names:
        assert f"Deployment knative-serving/{name}: spec.replicas is 0" in findings_text
    assert "knative-operator: the object differs from the Helm release in spec.template" in findings_text

    prod.run_up("--refresh")
    for name in deployment_names:
        assert prod.cluster.get_object("deployment", name, "knative-serving")["status"]["availableReplicas"] == 1
    assert prod.list_findings() == []


def test_new_password_is_verified_before_the_update_and_restarts_no_pod(prod):
    original_uids = list_pod_and_secret_uids(prod)
    prod.registry.set_password(prod.registry.username, "the new one")
    assert "wrong password" in "\n".join(prod.list_findings())
    prod.configure(registry={"password": "the new one, mistyped"})
    assert "rejects the password of puller" in prod.run_expecting_rejection("up", "--yes", "--skip-preview")

    prod.configure()
    assert "the new one" not in prod.run_up("--refresh", "--diff")
    assert prod.list_findings() == []
    assert list_pod_and_secret_uids(prod) == original_uids


def test_status_distinguishes_the_reasons_why_pods_cannot_pull(prod, fake_upstream):
    host = prod.registry.host
    app_image = next(image for image in prod.list_running_images() if "lifecycle/app" in image)
    push_arm_image(prod, fake_upstream)
    stale_credentials = (f"--docker-server={host}", "--docker-username=puller", "--docker-password=stale")
    prod.cluster.run_kubectl("create", "secret", "docker-registry", "stale", "-n", "team", *stale_credentials)
    pods = [
        build_pod("missing-image", f"{host}/mirror/absent:1", PULL_SECRET_NAME),
        build_pod("external-image", "docker.io/library/busybox:1", PULL_SECRET_NAME),
        build_pod("missing-secret", app_image, "missing"),
        build_pod("stale-secret", app_image, "stale"),
        build_pod("arm-image", f"{host}/mirror/lifecycle/arm:1", PULL_SECRET_NAME),
    ]
    prod.apply_objects(*pods)
    try:
        assert wait_for_pull_diagnoses(prod, len(pods)) == {
            "missing-image": "not mirrored",
            "external-image": "not mirrored",
            "missing-secret": "no secret",
            "stale-secret": "wrong password",
            "arm-image": "wrong platform",
        }
        assert prod.get_status()["outside"] == ["docker.io/library/busybox:1 in team"]
    finally:
        prod.cluster.run_kubectl("delete", "pods", "-n", "team", *(pod["metadata"]["name"] for pod in pods))


def test_status_reports_a_node_that_does_not_trust_the_registry(prod):
    app_image = next(image for image in prod.list_running_images() if "lifecycle/app" in image)
    prod.cluster.trust_registry(prod.registry, install_ca=False)
    try:
        prod.apply_objects(build_pod("untrusted", app_image, PULL_SECRET_NAME))
        assert wait_for_pull_diagnoses(prod, 1) == {"untrusted": "untrusted CA"}
    finally:
        prod.cluster.trust_registry(prod.registry)
        prod.cluster.run_kubectl("delete", "pod", "-n", "team", "untrusted", "--ignore-not-found")
