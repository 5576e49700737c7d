"""Whatever sealift accepts in a manifest reaches the API server as kubectl sends it."""

import json

import pytest

from sealift.core.yaml_loader import parse_documents
from sealift.core.yaml_writer import dump_yaml
from sealift.kubernetes.serialization import check_values
from tests.support.kubectl_reference import (
    KNOWN_SCALARS,
    TAGGED_SCALARS,
    generate_json_values,
    generate_plain_scalars,
    generate_quoted_scalars,
    list_mismatches,
)
from tests.support.workload_samples import format_manifest

SEED = 7
SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "samples.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Sample", "plural": "samples"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": SCHEMA}],
    },
}
STRUCTURES = ["[]", "{}", "''", "['', [], {}]", "{'': a}", "{__private: a}", "{a.b: c, 'a[0]': d}", "{id: a, urn: b}"]
STRUCTURES += ["[[], {}]", "[{a: 1}, b]", "[null, a]", "[[1], [a]]", "[{}, {a: []}]", "1234567890123456789"]
STRUCTURES += ["{x-kubernetes-list-type: a}", "1e30", "123456789012345680000", f"{{{'k' * 1000}: a}}"]


def is_accepted(source):
    (document,) = parse_documents(source.encode(), "case")
    return not any(check_values(document.data))


def generate_samples():
    """Return the text and the case sources of each sample, by file suffix."""
    plain_scalars = KNOWN_SCALARS + generate_plain_scalars(SEED, 150)
    sources = [*plain_scalars, *TAGGED_SCALARS, *STRUCTURES, *generate_quoted_scalars(SEED, 200)]
    sources += [json.dumps(scalar) for scalar in plain_scalars]
    sources += [f"\n    {scalar}: a" for scalar in ("y", "off", "010", "1e-05", "2.50", "'on'", '"1e3"', "2024-01-02")]

    yaml_sources = [source for source in sources if is_accepted(f"spec:\n  case: {source}\n")]
    yaml_fields = "".join(f"  case{index}: {source}\n" for index, source in enumerate(yaml_sources))
    yaml_text = format_manifest("example.com/v1", "Sample", "yaml", f"spec:\n{yaml_fields}")

    json_sources = [source for source in generate_json_values(SEED, 100) if is_accepted(f"[{source}]")]
    json_fields = ", ".join(f'"case{index}": {source}' for index, source in enumerate(json_sources))
    json_header = '"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "json"}'
    json_text = f'{{{json_header}, "spec": {{{json_fields}}}}}'
    return {"yaml": (yaml_text, yaml_sources), "json": (json_text, json_sources)}


SAMPLES = generate_samples()


@pytest.fixture(scope="module")
def installed_cluster(start_cluster, registry, project):
    """sealift has applied the samples to the namespace `default`, and kubectl to `reference`."""
    cluster = start_cluster(api_server_only=True)
    directory = project.write_contents("values", {"knative": False}) / "workloads"
    directory.mkdir()
    (directory / "crd.yaml").write_text(dump_yaml(CRD))
    hook = format_manifest("v1", "ConfigMap", "cleanup", metadata="annotations: {helm.sh/hook: pre-delete}")
    (directory / "hook.yaml").write_text(hook)
    for suffix, (text, _) in SAMPLES.items():
        (directory / f"sample.{suffix}").write_text(text)
    project.configure_stack("values", cluster, registry)
    project.run_sealift("lock", "-s", "values")
    project.run_pulumi("up", "--yes", "--skip-preview")
    cluster.run_kubectl("create", "namespace", "reference")
    for suffix in SAMPLES:
        cluster.run_kubectl("create", "--namespace=reference", "--filename", directory / f"sample.{suffix}")
    return cluster


@pytest.mark.parametrize("name", SAMPLES)
def test_stored_values_match_those_that_kubectl_sends(installed_cluster, name):
    actual = installed_cluster.get_object("samples", name, "default")["spec"]
    expected = installed_cluster.get_object("samples", name, "reference")["spec"]
    _, sources = SAMPLES[name]
    assert len(sources) > 100
    assert list_mismatches(sources, actual, expected) == []


def test_delete_hook_is_not_applied(installed_cluster):
    config_maps = installed_cluster.get_object("configmaps", namespace="default")["items"]
    assert "cleanup" not in [config_map["metadata"]["name"] for config_map in config_maps]


@pytest.mark.usefixtures("installed_cluster")
def test_next_update_with_refresh_changes_nothing(project):
    project.run_pulumi("up", "--yes", "--skip-preview", "--refresh", "--expect-no-changes")
