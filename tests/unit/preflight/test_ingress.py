"""The URL, certificate and data plane checks, against a fake cluster."""

from dataclasses import replace

import pytest
import yaml

from sealift.cluster.client import FIELD_MANAGER
from sealift.config.site import IngressConfig
from sealift.core.document import Document
from sealift.core.errors import SealiftError
from sealift.core.fields import merge_mappings
from sealift.knative.data_planes import build_certificate_delegations
from sealift.knative.specs import build_serving_spec
from sealift.knative.urls import SERVING_DOMAIN_TEMPLATE, SINGLE_LABEL_DOMAIN_TEMPLATE
from sealift.kubernetes.objects import create_object
from sealift.preflight.certificates import check_live_certificate
from sealift.preflight.ingress import check_ingress_routing
from sealift.status.instructions import get_dns_instructions
from tests.support.fake_cluster import build_managed_fields_entry, build_object_with_managers, create_fake_snapshot
from tests.support.fake_release import build_knative_service
from tests.support.tls_secrets import build_tls_secret

RUNAI = {"knative": {"preset": "runai"}}
DOMAIN = {"domain": "apps.test"}
TLS = DOMAIN | {"tlsSecret": "wildcard"}
HELLO = build_knative_service("hello")
WILDCARD_SECRET = build_tls_secret("*.apps.test")
HTTPS_CONFIG = {"default-external-scheme": "https"}
DOMAIN_CONFIG = {"domain": {"apps.test": ""}}


def build_serving(config):
    name = "knative-serving"
    return create_object("operator.knative.dev/v1beta1", "KnativeServing", name, name, spec={"config": config})


def build_running_service(url="https://hello.team-a.apps.test"):
    status = {"status": {"url": url}}
    return [HELLO | status, create_object("serving.knative.dev/v1", "Route", "hello", "team-a") | status]


def run_checks(plan, *live_objects):
    return list(check_ingress_routing(plan, create_fake_snapshot(*live_objects)))


def list_codes(plan, *live_objects):
    return [finding.code for finding in run_checks(plan, *live_objects)]


def build_network_contents(network_config):
    return {"knative": {"preset": "runai", "serving": {"spec": {"config": {"network": network_config}}}}}


@pytest.mark.parametrize(
    ("contents", "ingress", "expected_template", "expected_scheme"),
    [
        ({}, DOMAIN, None, None),
        (RUNAI, {}, None, None),
        (RUNAI, DOMAIN, SINGLE_LABEL_DOMAIN_TEMPLATE, "https"),
        ({}, TLS, SINGLE_LABEL_DOMAIN_TEMPLATE, "https"),
        (build_network_contents({"domainTemplate": SERVING_DOMAIN_TEMPLATE}), DOMAIN, None, "https"),
        (
            build_network_contents({"domain-template": SERVING_DOMAIN_TEMPLATE}),
            DOMAIN | {"domainTemplate": "{{ .Name }}.{{ .Domain }}", "scheme": "http"},
            "{{.Name}}.{{.Domain}}",
            "http",
        ),
    ],
)
def test_serving_gets_the_url_settings(build_locked_plan, contents, ingress, expected_template, expected_scheme):
    config = build_locked_plan(contents, ingress=ingress).serving.resource["spec"]["config"]["config-network"]
    assert (config.get("domain-template"), config.get("default-external-scheme")) == (
        expected_template,
        expected_scheme,
    )


@pytest.mark.parametrize("template", ["{{.Namespace}}.{{.Domain}}", "{{.Name}}", "{{.Name}}..{{.Domain}}", "{{.Nmae}}"])
def test_site_rejects_invalid_domain_template(template):
    with pytest.raises(SealiftError) as error:
        IngressConfig.from_document(Document("site", {"domainTemplate": template}))
    assert error.value.code == "invalid-domain-template"


def test_upgrade_changes_hosts_only_on_request(build_locked_plan):
    serving = build_serving(DOMAIN_CONFIG | {"network": HTTPS_CONFIG})
    live_objects = [serving, WILDCARD_SECRET, *build_running_service()]
    plan = build_locked_plan({}, [HELLO], ingress=TLS)
    (finding,) = run_checks(plan, *live_objects)
    assert finding.code == "url-would-change"
    assert "https://hello.team-a.apps.test" in finding.message
    assert run_checks(plan, serving, WILDCARD_SECRET) == []
    for template in (SERVING_DOMAIN_TEMPLATE, SINGLE_LABEL_DOMAIN_TEMPLATE):
        plan = build_locked_plan({}, [HELLO], ingress=TLS | {"domainTemplate": template})
        assert run_checks(plan, *live_objects) == []


def test_preset_does_not_change_the_scheme_of_running_services(build_locked_plan):
    live_objects = [build_serving(DOMAIN_CONFIG), *build_running_service("http://hello.team-a.apps.test")]
    ingress = DOMAIN | {"domainTemplate": SERVING_DOMAIN_TEMPLATE}
    (finding,) = run_checks(build_locked_plan(RUNAI, ingress=ingress), *live_objects)
    assert "sealift:ingress.scheme 'http'" in finding.hint
    assert run_checks(build_locked_plan(RUNAI, ingress=ingress | {"scheme": "http"}), *live_objects) == []


def test_adoption_keeps_the_urls_of_the_runai_guide(build_locked_plan):
    network_config = HTTPS_CONFIG | {"domainTemplate": SINGLE_LABEL_DOMAIN_TEMPLATE}
    serving = build_serving(DOMAIN_CONFIG | {"network": network_config})
    live_objects = [serving, *build_running_service("https://hello-team-a.apps.test")]
    assert run_checks(build_locked_plan(RUNAI, ingress=DOMAIN), *live_objects) == []
    assert list_codes(build_locked_plan(RUNAI), *live_objects) == ["url-would-change"]
    assert list_codes(build_locked_plan(ingress=DOMAIN), *live_objects) == ["url-would-change"] * 2
    assert run_checks(build_locked_plan(RUNAI, ingress={"domain": "svc.cluster.local"}), *live_objects) == []


def test_domain_that_the_stack_applied_can_be_removed(build_locked_plan):
    field_set = {"f:spec": {"f:config": {"f:config-domain": {"f:apps.test": {}}}}}
    entry = build_managed_fields_entry(FIELD_MANAGER, field_set, "Apply")
    serving = build_object_with_managers(build_serving({"config-domain": {"apps.test": ""}}), entry)
    assert run_checks(build_locked_plan(), serving, *build_running_service()) == []


def test_entry_that_was_added_to_the_config_map_is_not_overwritten(build_locked_plan):
    data = {"domain-template": "{{.Name}}.{{.Domain}}"}
    config_map = create_object("v1", "ConfigMap", "config-network", "knative-serving", data=data)
    live_objects = [build_serving(DOMAIN_CONFIG), config_map, *build_running_service("http://hello.apps.test")]
    assert run_checks(build_locked_plan(ingress=DOMAIN), *live_objects) == []
    assert list_codes(build_locked_plan(ingress=TLS), *live_objects) == ["url-would-change"]


@pytest.mark.parametrize("workloads", [[HELLO], []], ids=["service", "no service"])
@pytest.mark.parametrize(
    ("template", "dns_name", "is_covered"),
    [
        (None, "*.apps.test", True),
        (None, "hello-team-a.apps.test", True),
        (None, "*.other.test", False),
        (SERVING_DOMAIN_TEMPLATE, "*.apps.test", False),
        (SERVING_DOMAIN_TEMPLATE, "*.team-a.apps.test", True),
    ],
)
def test_certificate_must_cover_the_hosts(build_locked_plan, workloads, template, dns_name, is_covered):
    plan = build_locked_plan({}, workloads, ingress=TLS | {"domainTemplate": template})
    assert list_codes(plan, build_tls_secret(dns_name)) == ([] if is_covered else ["certificate-name-mismatch"])


def test_planned_certificate_takes_precedence_over_the_live_one(build_locked_plan):
    plan = build_locked_plan({}, [HELLO, build_tls_secret("*.other.test")], ingress=TLS)
    live_objects = [WILDCARD_SECRET, *build_running_service("https://hello-team-a.apps.test")]
    assert list_codes(plan, *live_objects) == ["certificate-name-mismatch"]


def test_certificate_of_the_ingress_in_front_of_kourier_is_checked(build_locked_plan):
    spec = {"tls": [{"secretName": "wildcard"}]}
    ingress = create_object("networking.k8s.io/v1", "Ingress", "knative-serving", "knative-serving", spec=spec)
    plan = build_locked_plan(RUNAI, [HELLO], ingress=DOMAIN)
    assert list_codes(plan, ingress, WILDCARD_SECRET) == []
    assert list_codes(plan, ingress, build_tls_secret("apps.test")) == ["certificate-name-mismatch"]


@pytest.mark.parametrize(("host", "finding_count"), [("hello.team-a.apps.test", 1), ("hello-team-a.apps.test", 0)])
def test_status_check_compares_live_urls_with_the_certificate(build_locked_plan, host, finding_count):
    plan = build_locked_plan({}, [HELLO], ingress=TLS)
    serving = build_serving(DOMAIN_CONFIG | {"network": HTTPS_CONFIG})
    snapshot = create_fake_snapshot(serving, WILDCARD_SECRET, *build_running_service(f"https://{host}"))
    assert len(list(check_live_certificate(plan, snapshot))) == finding_count


def test_single_label_hosts_must_be_valid_and_unique(build_locked_plan):
    names = [("a-b", "c"), ("a", "b-c"), ("n" * 40, "s" * 30)]
    workloads = [build_knative_service(name, namespace=namespace) for name, namespace in names]
    assert sorted(list_codes(build_locked_plan({}, workloads, ingress=TLS))) == ["duplicate-host", "invalid-host"]


def replace_ingress(plan, ingress_name, spec):
    """The fake release has only Kourier, so the plan of another ingress is derived from Kourier's."""
    resource = merge_mappings(plan.serving.resource, {"spec": spec})
    return replace(plan, ingress=ingress_name, serving=replace(plan.serving, resource=resource))


def build_service(namespace, name, **selector):
    return create_object("v1", "Service", name, namespace, spec={"selector": selector})


def test_contour_needs_the_services_in_its_visibility_config(build_locked_plan):
    plan = build_locked_plan(ingress=DOMAIN)
    live_objects = [create_object("projectcontour.io/v1", "HTTPProxy", "a", "a"), build_service("contour", "envoy")]
    assert list_codes(replace_ingress(plan, "contour", {}), *live_objects) == ["ingress-service-missing"] * 2
    visibility = {scope: {"class": "contour", "service": "contour/envoy"} for scope in ("ExternalIP", "ClusterLocal")}
    plan = replace_ingress(plan, "contour", {"config": {"contour": {"visibility": yaml.safe_dump(visibility)}}})
    assert list_codes(plan, *live_objects) == []
    assert "Service contour/envoy" in next(get_dns_instructions(plan, create_fake_snapshot(*live_objects)))


ISTIO_HOST = "edge.gateways.svc.cluster.local"
ISTIO_GATEWAYS = yaml.safe_dump([{"name": "knative-ingress-gateway", "service": ISTIO_HOST}])
ISTIO_SELECTOR = {"ingress": {"istio": {"knative-ingress-gateway": {"selector": {"istio": "edge"}}}}}


@pytest.mark.parametrize(
    ("istio_config", "spec", "expected_codes"),
    [
        ({}, {}, ["ingress-service-missing"]),
        ({"external-gateways": ISTIO_GATEWAYS}, {}, ["ingress-selector-mismatch"]),
        ({"external-gateways": ISTIO_GATEWAYS}, ISTIO_SELECTOR, []),
        ({"gateway.knative-serving.knative-ingress-gateway": ISTIO_HOST}, ISTIO_SELECTOR, []),
    ],
)
def test_istio_needs_the_gateway_service_and_its_pods(build_locked_plan, istio_config, spec, expected_codes):
    plan = replace_ingress(build_locked_plan(), "istio", spec | {"config": {"istio": istio_config}})
    gateway = create_object("networking.istio.io/v1", "Gateway", "a", "a")
    assert list_codes(plan, gateway, build_service("gateways", "edge", istio="edge")) == expected_codes


def test_only_contour_gets_a_certificate_delegation():
    ingress_config = IngressConfig.from_document(Document("site", TLS))
    (delegation,) = build_certificate_delegations("contour", ingress_config)
    assert delegation["spec"] == {"delegations": [{"secretName": "wildcard", "targetNamespaces": ["*"]}]}
    assert build_certificate_delegations("kourier", ingress_config) == []


def test_gateways_disable_the_request_timeout_by_default(build_locked_plan):
    plan = build_locked_plan()
    gateway = {"class": "eg", "gateway": "eg/eg"}
    gateways = {"external": gateway, "local": gateway | {"supportedFeatures": []}}
    ingress_config = IngressConfig.from_document(Document("site", {"gateways": gateways}))
    knative = plan.stack.contents_directory.contents.knative
    config = build_serving_spec(knative, plan.lock, plan.registry, None, ingress_config)["config"]["config-gateway"]
    assert yaml.safe_load(config["external-gateways"]) == [
        gateway | {"supported-features": ["HTTPRouteRequestTimeout"]}
    ]
    assert yaml.safe_load(config["local-gateways"]) == [gateway | {"supported-features": []}]
