"""The plan of a single stack: its fields, its steps, and the objects that depend on the site."""

import pytest

from sandbox.certificates import issue_certificate
from sealift.core.errors import SealiftError
from sealift.core.fields import iter_leaves
from sealift.kubernetes.objects import ObjectKey
from tests.support.fake_release import SITE, build_knative_service


def lock_and_plan(project, contents=None, workloads=(), **site):
    project.write_project(contents, workloads, site).run_lock()
    return project.build_plan()


def test_plan_has_the_settings_that_its_readers_need(fake_project):
    cluster = {"context": "dev", "kubeconfig": "secrets/kubeconfig"}
    plan = lock_and_plan(fake_project, {"knative": {"preset": "runai"}}, cluster=cluster)
    assert plan.stack_name == "dev"
    assert plan.site is plan.stack.site
    assert plan.ingress == "kourier"
    assert plan.preset == "runai"
    assert plan.platforms == ["linux/amd64"]
    assert plan.supported_versions["serving"] == ["1.16.0", "1.17.0", "1.18.0"]
    assert plan.is_hub is False
    assert plan.rco_version is None
    assert plan.resolve_kubeconfig(plan.site.cluster) == str(fake_project.root / "secrets/kubeconfig")
    assert plan.format_site_location("cluster", "context") == "Pulumi.dev.yaml:3: config.sealift:cluster.context"


def test_steps_are_in_installation_order(fake_project):
    plan = lock_and_plan(fake_project, {"knative": {"eventing": {}}}, [build_knative_service("a")])
    assert [(step.name, step.title) for step in plan.steps] == [
        ("pull-secrets", "Pull secrets"),
        ("knative-operator", "Knative Operator 1.18.0"),
        ("serving", "KnativeServing 1.18.0"),
        ("eventing", "KnativeEventing 1.18.0"),
        ("workloads", "Workloads"),
    ]
    assert [str(ObjectKey.from_object(manifest)) for manifest in plan.steps[-1].objects] == ["Service team-a/a"]


def test_mirror_only_stack_has_images_but_no_steps(fake_project):
    plan = lock_and_plan(fake_project, cluster=None, mirrorOnly=["dev"])
    assert plan.images["platform"]
    assert plan.steps == []


def test_serving_trusts_the_registry_ca(fake_project, tmp_path):
    issue_certificate(tmp_path / "ca")
    plan = lock_and_plan(fake_project, registry=SITE["registry"] | {"caFile": "../ca.pem"})
    (config_map,) = plan.serving.supporting_objects
    assert config_map["data"]["ca.crt"] == (tmp_path / "ca.pem").read_text()
    assert plan.serving.resource["spec"]["controller-custom-certs"] == {
        "type": "ConfigMap",
        "name": config_map["metadata"]["name"],
    }


def test_objects_use_the_registry_url_and_never_the_push_url(fake_project):
    registry = SITE["registry"] | {"pushUrl": "localhost:5000/k"}
    plan = lock_and_plan(fake_project, workloads=[build_knative_service("a")], registry=registry)
    (service,) = plan.workload_objects
    (container,) = service["spec"]["template"]["spec"]["containers"]
    (pin,) = plan.images["workloads"]
    leaves = iter_leaves([*plan.iter_objects(), plan.operator.values])
    assert container["image"] == f"mirror.test/k/hello@{pin.digest}"
    assert [leaf for leaf in leaves if "localhost" in str(leaf)] == []


def test_serving_skips_tag_resolution_for_a_plain_http_registry(fake_project):
    plan = lock_and_plan(fake_project, registry={"url": "http://registry.test:5000/k", "plainHttp": True})
    deployment_config = plan.serving.resource["spec"]["config"]["config-deployment"]
    assert deployment_config["registries-skipping-tag-resolving"] == "registry.test:5000"


def test_each_declared_namespace_gets_a_pull_secret_on_its_service_account(fake_project):
    plan = lock_and_plan(fake_project, workloads=[build_knative_service("a")], pullSecrets={"namespaces": ["later"]})
    secret_namespaces = [secret["metadata"]["namespace"] for secret in plan.access.secrets]
    assert secret_namespaces == ["knative-operator", "knative-serving", "later", "team-a"]
    assert plan.access.service_accounts == [("later", "default"), ("team-a", "default")]


def test_existing_pull_secret_is_referenced_and_not_written(fake_project):
    plan = lock_and_plan(fake_project, registry={"url": "mirror.test/k"}, pullSecrets={"existing": "from-vault"})
    assert plan.access.secrets == []
    assert plan.serving.resource["spec"]["registry"]["imagePullSecrets"] == [{"name": "from-vault"}]


def test_user_spec_is_merged_last_under_canonical_config_map_names(fake_project):
    user_config = {"network": {"autocreate-cluster-domain-claims": True}, "features": {"multi-container": "disabled"}}
    plan = lock_and_plan(fake_project, {"knative": {"preset": "runai", "serving": {"spec": {"config": user_config}}}})
    config = plan.serving.resource["spec"]["config"]
    assert config["config-network"] == {
        "ingress-class": "kourier.ingress.networking.knative.dev",
        "autocreate-cluster-domain-claims": "true",
    }
    assert config["config-features"]["multi-container"] == "disabled"
    assert config["config-features"]["kubernetes.podspec-tolerations"] == "enabled"
    assert config.keys().isdisjoint(user_config)


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"version": "1.17"}, "unsupported-spec-field"),
        ({"ingress": {"istio": {"enabled": True}}}, "unsupported-enabled-flag"),
        ({"additionalManifests": []}, "unsupported-spec-field"),
    ],
)
def test_spec_that_could_install_unlocked_images_is_rejected(fake_project, spec, code):
    with pytest.raises(SealiftError) as caught:
        lock_and_plan(fake_project, {"knative": {"serving": {"spec": spec}}})
    assert caught.value.code == code


def test_two_sources_that_map_to_one_repository_are_rejected(fake_project):
    images = [fake_project.add_image("a.test/x:1"), fake_project.add_image("b.test/x:1")]
    with pytest.raises(SealiftError) as caught:
        lock_and_plan(fake_project, {"images": images})
    assert caught.value.code == "mirror-name-collision"
    assert "a.test/x and b.test/x" in caught.value.message
