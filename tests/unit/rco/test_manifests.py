"""Rendering of the Runtime Component Operator's real manifests."""

import json

import pytest

from sealift.rco.manifests import RCO_MANIFEST_FILES, RCO_OPERATOR_FILE, build_rco_waves, find_rco_image
from tests.support.workload_samples import (
    CURRENT_RCO,
    LEGACY_RCO,
    build_environment,
    list_pull_secret_names,
    read_upstream_objects,
)


@pytest.mark.parametrize("version", [LEGACY_RCO, CURRENT_RCO])
@pytest.mark.parametrize(
    ("watch", "watch_variable", "role_namespaces"),
    [("all", "", {"ops", None}), ("own", "ops", {"ops"}), ("shop", "shop", {"ops", "shop"})],
)
def test_operator_is_installed_from_the_mirror_in_each_watch_mode(version, watch, watch_variable, role_namespaces):
    files = {name: read_upstream_objects(f"runtime-component-operator/{version}/{name}") for name in RCO_MANIFEST_FILES}
    rco_config = build_environment(version, watch=watch, namespace="ops", defaultHostname="apps.test").rco

    waves = build_rco_waves(files, rco_config, get_image_address=lambda _: "mirror.test/rco", pull_secret="mirror")

    prerequisites, (deployment,) = waves
    pod_spec = deployment["spec"]["template"]["spec"]
    container = pod_spec["containers"][0]
    assert container["image"] == "mirror.test/rco"
    assert list_pull_secret_names(pod_spec) == ["mirror"]
    assert {"name": "WATCH_NAMESPACE", "value": watch_variable} in container["env"]
    roles = [manifest for manifest in prerequisites if manifest["kind"].endswith("Role")]
    assert {role["metadata"].get("namespace") for role in roles} == role_namespaces
    (config_map,) = [manifest for manifest in prerequisites if manifest["kind"] == "ConfigMap"]
    assert config_map["data"] == {"defaultHostname": "apps.test"}
    for upstream_text in ("RUNTIME_COMPONENT_", "icr.io", find_rco_image(files[RCO_OPERATOR_FILE])):
        assert upstream_text not in json.dumps(waves)
