"""`knative.operator.install: false`, and the Knative installations that preflight does not take over."""

import pytest

from sealift.core.errors import SealiftError
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from sealift.preflight.checks import run_preflight_checks
from tests.support.fake_cluster import SEALIFT_MANAGED_FIELDS, build_helm_secret, create_fake_snapshot

UPSTREAM = {"version": "1.18.0", "operator": {"install": False}}
SERVERLESS = {"version": "1.18.0", "operator": {"install": False, "distribution": "openshift-serverless"}}
SERVING = create_object("operator.knative.dev/v1beta1", "KnativeServing", "knative-serving", "knative-serving", spec={})
OPERATOR_CRD = create_object(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "knativeservings.operator.knative.dev"
)


def build_deployment(name, namespace, labels=(), available_replicas=1):
    deployment = create_object(
        "apps/v1", "Deployment", name, namespace, status={"availableReplicas": available_replicas}
    )
    return merge_mappings(deployment, {"metadata": {"labels": dict(labels)}})


def build_operator(version="v1.18.0", available_replicas=1):
    labels = {"app.kubernetes.io/version": version}
    return build_deployment("knative-operator", "knativeoperator", labels, available_replicas)


def build_ready_serving(version):
    status = {"version": version, "conditions": [{"type": "Ready", "status": "True"}]}
    return merge_mappings(SERVING, SEALIFT_MANAGED_FIELDS, {"status": status})


def run_checks(plan, *live_objects):
    return run_preflight_checks(plan, create_fake_snapshot(*live_objects), None)


SERVERLESS_OPERATOR = build_deployment("knative-operator-webhook", "openshift-serverless")


@pytest.mark.parametrize(
    ("settings", "live_objects", "expected_codes"),
    [
        (UPSTREAM, [build_operator(), OPERATOR_CRD], []),
        (UPSTREAM, [build_operator(), build_helm_secret(values={})], []),
        (UPSTREAM, [build_operator("devel")], []),
        (UPSTREAM, [], ["operator-missing"]),
        (UPSTREAM, [build_operator(available_replicas=0)], ["operator-unavailable"]),
        (UPSTREAM, [build_operator("1.19.6")], ["operator-version-mismatch"]),
        (UPSTREAM, [build_operator("1.19.6"), build_ready_serving("1.18.0")], []),
        (UPSTREAM, [build_operator(), build_helm_secret()], ["operator-installed-by-sealift"]),
        (UPSTREAM, [SERVERLESS_OPERATOR], ["operator-distribution-mismatch"]),
        (SERVERLESS, [build_operator()], ["operator-distribution-mismatch"]),
        (SERVERLESS, [SERVERLESS_OPERATOR, OPERATOR_CRD, build_ready_serving("1.14")], []),
    ],
)
def test_preflight_compares_the_cluster_operator_with_the_lock(
    build_locked_plan, settings, live_objects, expected_codes
):
    findings = run_checks(build_locked_plan({"knative": settings}), *live_objects)
    assert [finding.code for finding in findings] == expected_codes


def test_existing_upstream_operator_is_neither_planned_nor_mirrored(build_locked_plan):
    plan = build_locked_plan({"knative": UPSTREAM})
    assert plan.operator is None
    assert [namespace["metadata"]["name"] for namespace in plan.access.namespaces] == ["knative-serving"]
    sources = {pin.source for pin in plan.pins}
    assert "up.test/serving/queue:v1.18" in sources
    assert "up.test/operator:v1.18.0" not in sources


def test_serverless_gets_no_image_version_or_prefixed_config_map(build_locked_plan):
    plan = build_locked_plan({"knative": SERVERLESS | {"eventing": {}, "preset": "runai"}})
    assert plan.lock.images == []
    assert plan.eventing.resource["spec"] == {}
    serving_spec = plan.serving.resource["spec"]
    assert serving_spec.keys().isdisjoint({"version", "registry", "podDisruptionBudgets"})
    assert serving_spec["config"]["features"]["multi-container"] == "enabled"
    assert not any(name.startswith("config-") for name in serving_spec["config"])


@pytest.mark.parametrize(
    "settings",
    [
        {"operator": {"distribution": "openshift-serverless"}},
        {"operator": {"install": False, "values": {"a": 1}}},
        SERVERLESS | {"eventing": {"sources": ["redis"]}},
        SERVERLESS | {"serving": {"ingress": "contour"}},
        SERVERLESS | {"serving": {"spec": {"registry": {"default": "a"}}}},
    ],
)
def test_setting_without_effect_on_an_existing_operator_is_rejected(build_locked_plan, settings):
    with pytest.raises(SealiftError) as error:
        build_locked_plan({"knative": settings})
    assert error.value.code == "unsupported-operator-setting"


@pytest.mark.parametrize(
    ("operator", "expected_setting"),
    [(build_operator("1.19.6"), 'version: "1.19.6"'), (SERVERLESS_OPERATOR, "distribution: openshift-serverless")],
)
def test_conflicting_operator_hint_has_the_settings_that_use_it(build_locked_plan, operator, expected_setting):
    (finding,) = run_checks(build_locked_plan(), OPERATOR_CRD, operator)
    assert finding.code == "conflicting-operator"
    assert expected_setting in finding.hint


@pytest.mark.parametrize(
    ("name", "expected_codes"),
    [
        ("kafka-controller", []),
        ("kafka-broker-receiver", []),
        ("kafka-webhook-eventing", []),
        ("eventing-controller", ["installation-without-operator"]),
    ],
)
def test_only_the_controller_counts_as_an_installation_without_operator(build_locked_plan, name, expected_codes):
    plan = build_locked_plan({"knative": {"version": "1.18.0", "eventing": {}}})
    deployment = build_deployment(name, "knative-eventing", {"app.kubernetes.io/name": "knative-eventing"})
    assert [finding.code for finding in run_checks(plan, deployment)] == expected_codes


def test_kafka_broker_as_a_workload_passes_the_next_preflight(build_locked_plan):
    labels = {"app.kubernetes.io/name": "knative-eventing"}
    pod_template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "a", "image": "apps.test/hello:1"}]},
    }
    spec = {"selector": {"matchLabels": labels}, "template": pod_template}
    receiver = create_object("apps/v1", "Deployment", "kafka-broker-receiver", "knative-eventing", spec=spec)
    receiver["metadata"]["labels"] = labels
    plan = build_locked_plan({"knative": {"version": "1.18.0", "eventing": {}}}, [receiver])
    assert run_checks(plan, merge_mappings(receiver, SEALIFT_MANAGED_FIELDS)) == []
