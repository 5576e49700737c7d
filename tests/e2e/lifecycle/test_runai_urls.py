"""The default release with the preset `runai` and a wildcard certificate, on the real engine and Serving controller."""

import pytest
import yaml

from sealift.config.contents import DEFAULT_OPERATOR_VERSION
from sealift.knative.urls import SERVING_DOMAIN_TEMPLATE
from tests.support.fake_release import build_knative_service
from tests.support.tls_secrets import build_tls_secret

IMAGE = "ghcr.io/example/model:1"
TEMPLATE_KEY = "sealift:ingress.domainTemplate"


@pytest.mark.usefixtures("upstream_directory")
def test_urls_match_the_certificate_and_change_only_on_request(fake_upstream, project, cluster, registry):
    fake_upstream.publish_real_release(DEFAULT_OPERATOR_VERSION)
    fake_upstream.publish_image(IMAGE)
    workloads_directory = project.write_contents("gpu", {"knative": {"preset": "runai"}}) / "workloads"
    workloads_directory.mkdir(exist_ok=True)
    manifests = [build_knative_service("model", IMAGE), build_tls_secret("*.apps.test")]
    (workloads_directory / "all.yaml").write_text(yaml.safe_dump_all(manifests))
    assert "warning" not in project.run_sealift("lock", "-s", "gpu").stdout
    ingress = {"domain": "apps.test", "serviceType": "NodePort", "tlsSecret": "wildcard"}
    project.configure_stack("gpu", cluster, registry, online=True, ingress=ingress)

    project.run_pulumi("up", "--yes", "--skip-preview")
    assert "https://model-team-a.apps.test" in project.run_sealift("status", "-s", "gpu").stdout
    observability_data = cluster.get_object("configmap", "config-observability", "knative-serving")["data"]
    assert observability_data["request-metrics-protocol"] == "http/protobuf"

    # Another client selects Serving's default hosts, which the certificate does not cover.
    patch = yaml.safe_dump({"spec": {"config": {"config-network": {"domain-template": SERVING_DOMAIN_TEMPLATE}}}})
    cluster.run_kubectl("patch", "knativeserving", "knative-serving", "-nknative-serving", "--type=merge", "-p", patch)
    url_condition = "--for=jsonpath={.status.url}=https://model.team-a.apps.test"
    cluster.run_kubectl("wait", "ksvc/model", "-nteam-a", url_condition, "--timeout=120s")
    status = project.run_sealift("status", "-s", "gpu", check=False)
    assert status.returncode == 1
    assert "does not cover model.team-a.apps.test" in status.stdout

    rejection = project.run_pulumi("up", "--yes", "--skip-preview", check=False)
    assert rejection.returncode != 0
    assert f"{TEMPLATE_KEY} '{SERVING_DOMAIN_TEMPLATE}'" in rejection.stdout
    project.run_pulumi("config", "set", "--path", TEMPLATE_KEY, SERVING_DOMAIN_TEMPLATE)
    project.run_pulumi("preview")
