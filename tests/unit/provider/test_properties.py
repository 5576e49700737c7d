"""The dynamic resources' properties against the state that release 0.1.0 stored."""

import json

import pytest

from sandbox import REPOSITORY_ROOT
from sealift.provider.mirror_properties import MirrorProperties
from sealift.provider.properties import AccountsProperties, ClaimProperties, GuardProperties

STATE_FILE = REPOSITORY_ROOT / "tests/formats/0.1.0/state.json"
CREDENTIALS_STATE = {"username": "puller", "password": "hunter2"}


def read_stored_inputs(urn_suffix):
    resources = json.loads(STATE_FILE.read_text())["deployment"]["resources"]
    (inputs,) = (resource["inputs"] for resource in resources if resource["urn"].endswith(urn_suffix))
    del inputs["__provider"]
    if "login" in inputs:
        inputs["login"] = CREDENTIALS_STATE  # Only the engine can decrypt the stored value.
    return inputs


def remove_nulls(value):
    """Pulumi does not store a property that is None."""
    if not isinstance(value, dict):
        return value
    return {key: remove_nulls(child) for key, child in value.items() if child is not None}


@pytest.mark.parametrize(
    ("properties_class", "urn_suffix", "added_properties"),
    [
        (ClaimProperties, ":Claim::preflight", {}),
        (MirrorProperties, ":Images::platform", {}),
        (AccountsProperties, ":Accounts::pull-secrets", {}),
        (GuardProperties, ":Guard::destroy-guard", {"stack": "STACK"}),
    ],
)
def test_stored_properties_round_trip(properties_class, urn_suffix, added_properties):
    stored_inputs = read_stored_inputs(urn_suffix)
    state = properties_class.from_state(stored_inputs).to_state()
    assert remove_nulls(state) == stored_inputs | added_properties


def test_children_and_attachments_of_an_image_round_trip():
    attachment = {"tag": "sha256-aa.sig", "digest": "sha256:cc", "subject": "sha256:aa"}
    images = {"example.com/app:1": [{"digest": "sha256:aa", "children": ["sha256:bb"], "attachments": [attachment]}]}
    state = read_stored_inputs(":Images::platform") | {"images": images}
    assert remove_nulls(MirrorProperties.from_state(state).to_state()["images"]) == images
