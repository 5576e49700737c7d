"""Validation as a whole. The tests of individual rules are in rules/."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from sealift.core.errors import SealiftError
from sealift.core.fields import get_field, iter_leaves
from sealift.workloads.loader import load_workloads
from sealift.workloads.validation import validate_workloads
from tests.support.workload_samples import (
    CURRENT_RCO,
    LEGACY_RCO,
    SAMPLES_DIRECTORY,
    build_environment,
    copy_samples,
    format_runtime_component,
    load_manifest_text,
    read_upstream_crds,
    render_documents,
    validate_manifest_text,
)

INFERENCE_FEATURES = {
    f"kubernetes.podspec-{flag}": "enabled" for flag in ("nodeselector", "tolerations", "init-containers")
}
ARBITRARY_VALUES = [None, 0, 1.5, True, "", "a", [], [None], [{}], {}, {"a": [1]}]


def list_sample_fields():
    """Return each sample manifest with the path of each of its fields, at every depth."""
    sample_fields = []
    for document in load_workloads(SAMPLES_DIRECTORY, SAMPLES_DIRECTORY):
        paths = (path[:length] for path, _ in iter_leaves(document.data) for length in range(1, len(path) + 1))
        sample_fields += [(document.data, path) for path in dict.fromkeys(paths)]
    return sample_fields


@pytest.mark.parametrize(
    ("rco_version", "sample_groups"),
    [
        (LEGACY_RCO, ["components", "inference", "eventing"]),
        (CURRENT_RCO, ["components", "inference", "eventing", "newer"]),
    ],
)
def test_samples_are_valid_under_the_real_crds(tmp_path, rco_version, sample_groups):
    copy_samples(tmp_path, sample_groups, rco_version)
    documents = load_workloads(tmp_path, tmp_path)
    environment = build_environment(rco_version, crds=read_upstream_crds(rco_version), features=INFERENCE_FEATURES)
    assert len(documents) > 20
    assert validate_workloads(documents, environment) == []


def test_all_findings_are_reported_together_with_their_lines(tmp_path):
    text = format_runtime_component("pullPolicy: no, replica: 1", LEGACY_RCO)
    text += format_runtime_component("createKnativeService: true, replicas: 1", LEGACY_RCO)
    findings = validate_manifest_text(
        tmp_path, text, build_environment(LEGACY_RCO, crds=read_upstream_crds(LEGACY_RCO))
    )
    assert sorted((finding.location, finding.code) for finding in findings) == [
        ("workloads/app.yaml:10: spec.replicas", "dropped-in-knative-mode"),
        ("workloads/app.yaml:5: spec.pullPolicy", "wrong-type"),
        ("workloads/app.yaml:5: spec.replica", "unknown-field"),
        ("workloads/app.yaml:7", "duplicate-object"),
    ]
    (duplicate_finding,) = [finding for finding in findings if finding.code == "duplicate-object"]
    assert "workloads/app.yaml:2" in duplicate_finding.message


@pytest.mark.parametrize("rco_version", [LEGACY_RCO, CURRENT_RCO])
def test_invalid_image_reference_is_reported_at_its_field(tmp_path, rco_version):
    text = format_runtime_component("initContainers: [{name: a, image: 'Not An Image'}]", rco_version)
    (finding,) = validate_manifest_text(tmp_path, text, build_environment(rco_version))
    assert finding.location == "workloads/app.yaml:5: spec.initContainers[0].image"
    assert "'Not An Image'" in finding.message


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list_sample_fields()), st.sampled_from(ARBITRARY_VALUES))
def test_value_of_any_type_produces_findings_or_renders(tmp_path_factory, sample_field, value):
    sample_manifest, path = sample_field
    manifest = copy.deepcopy(sample_manifest)
    get_field(manifest, *path[:-1])[path[-1]] = value
    environment = build_environment(crds=read_upstream_crds(CURRENT_RCO), features=INFERENCE_FEATURES)
    try:
        documents = load_manifest_text(tmp_path_factory.getbasetemp(), json.dumps(manifest))
    except SealiftError as error:
        findings = error.findings
    else:
        findings = validate_workloads(documents, environment)
        if not findings:
            assert render_documents(documents, environment, secrets={"database": SecretStr("a")}).waves
    for finding in findings:
        assert finding.location.startswith("workloads/app.yaml:1")
        assert finding.hint
