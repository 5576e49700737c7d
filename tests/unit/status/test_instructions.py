"""The notes that `status` prints about DNS and Run:ai."""

import pytest

from sealift.kubernetes.objects import create_object
from sealift.status.instructions import get_dns_instructions, get_runai_instructions
from tests.support.fake_cluster import create_fake_snapshot


@pytest.mark.parametrize(
    ("spec", "status", "expected_text"),
    [
        ({"type": "LoadBalancer"}, {"loadBalancer": {"ingress": [{"ip": "10.0.8.40"}]}}, "*.apps.test at 10.0.8.40"),
        ({"type": "LoadBalancer"}, {}, "set sealift:ingress.serviceType to NodePort"),
        ({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}, {}, "node port 30080 for port 80"),
    ],
)
def test_dns_instruction_depends_on_the_gateway_service(build_locked_plan, spec, status, expected_text):
    plan = build_locked_plan(ingress={"domain": "apps.test"})
    gateway_service = create_object("v1", "Service", "kourier", "knative-serving", spec=spec, status=status)
    (instruction,) = get_dns_instructions(plan, create_fake_snapshot(gateway_service))
    assert expected_text in instruction


def test_runai_instruction_is_omitted_without_the_preset(build_locked_plan):
    assert list(get_runai_instructions(build_locked_plan())) == []


def test_runai_instruction_names_the_registry_and_the_user(build_locked_plan):
    plan = build_locked_plan({"knative": {"preset": "runai"}})
    (instruction,) = get_runai_instructions(plan)
    assert f"the registry {plan.registry.mirror.host}," in instruction
    assert f"the user {plan.registry.pull_credentials.username}," in instruction
