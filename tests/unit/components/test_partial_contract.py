"""The contract of a partial update. tests/e2e/lifecycle/test_operations.py covers its images on the real engine."""

import asyncio
from dataclasses import dataclass

import pytest

from sealift.components import ImageMirror, KnativeEventing, KnativeOperator, KnativeServing, partial_contract
from sealift.components.partial_contract import limit_to_applied_steps
from sealift.fleet import Contract

STEP_CLASSES = (ImageMirror, KnativeOperator, KnativeServing, KnativeEventing)


def create_contract(version):
    knative = {"operator": version, "serving": version, "eventing": version, "carries": {"serving": [version]}}
    return Contract(registry={"url": f"registry-{version}.test"}, images=[f"image-{version}"], knative=knative)


STORED_CONTRACT = create_contract("1.15")
PLANNED_CONTRACT = create_contract("1.16")


@dataclass
class FakeStep:
    step_class: type
    is_applied: bool
    cluster: str = "east"
    registry_url: str = PLANNED_CONTRACT.registry.url

    def targets_cluster(self, cluster):
        return cluster == self.cluster


@dataclass
class FakeScope:
    steps: list[FakeStep]

    def find_resources(self, step_class):
        return [step for step in self.steps if step.step_class is step_class]


def create_steps(applied_classes, **fields):
    return [FakeStep(step_class, step_class in applied_classes, **fields) for step_class in STEP_CLASSES]


@pytest.fixture
def limit_contract(monkeypatch):
    """Returns the contract of the cluster "east" after an update with the given stored output and steps."""

    def limit_planned_contract(stored_output, steps):
        async def read_fake_contract(_output_name):
            return stored_output

        async def are_fake_steps_applied(selected_steps):
            return all(step.is_applied for step in selected_steps)

        monkeypatch.setattr(partial_contract, "read_stored_contract", read_fake_contract)
        monkeypatch.setattr(partial_contract, "_are_steps_applied", are_fake_steps_applied)
        monkeypatch.setattr(partial_contract, "get_scope", lambda: FakeScope(steps))
        return asyncio.run(limit_to_applied_steps(PLANNED_CONTRACT, "east", "sealift"))

    return limit_planned_contract


def test_only_applied_steps_get_their_planned_values(limit_contract):
    contract = limit_contract(STORED_CONTRACT.to_json(), create_steps({ImageMirror, KnativeOperator}))
    assert contract.images == PLANNED_CONTRACT.images
    assert contract.knative == PLANNED_CONTRACT.knative.model_copy(update={"serving": "1.15", "eventing": "1.15"})


def test_skipped_mirror_keeps_the_stored_registry_with_its_images(limit_contract):
    contract = limit_contract(STORED_CONTRACT.to_json(), create_steps({KnativeServing}))
    expected_knative = STORED_CONTRACT.knative.model_copy(update={"serving": "1.16"})
    assert contract == STORED_CONTRACT.model_copy(update={"knative": expected_knative})


def test_first_partial_update_exports_nothing_for_skipped_steps(limit_contract):
    assert limit_contract(None, create_steps(set())) == Contract(registry=PLANNED_CONTRACT.registry)


def test_skipped_steps_of_another_cluster_and_registry_do_not_count(limit_contract):
    steps = create_steps(STEP_CLASSES) + create_steps(set(), cluster="west", registry_url="west.test")
    assert limit_contract(STORED_CONTRACT.to_json(), steps) == PLANNED_CONTRACT
