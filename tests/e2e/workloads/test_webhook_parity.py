"""sealift rejects a manifest or a setting exactly if the real API server or Serving's real webhook denies it."""

import json

import pytest

from sealift.knative.serving_config import check_serving_config
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.validation import build_workload_environment
from sealift.workloads.defaults import apply_defaults
from sealift.workloads.rules.transitions import check_transition
from tests.support.webhook_cases import CONFIG_CASES, MANIFEST_CASES, SERVING_CONFIG, SIZE_CASES, TRANSITION_CASES
from tests.support.workload_samples import load_manifest_text, validate_manifest_text

APPLY_ARGUMENTS = ("apply", "--server-side", "--validate=false", "--filename=-")


@pytest.fixture(scope="module")
def environment(fake_upstream, cluster, project, registry):
    """The workload environment of a stack that has installed Serving in `cluster`."""
    version = fake_upstream.publish_module_release()
    knative = {"version": version, "serving": {"spec": {"config": SERVING_CONFIG}}}
    contents_path = project.write_contents("parity", {"knative": knative})
    project.configure_stack("parity", cluster, registry, online=True)
    project.run_sealift("lock", "-s", "parity")
    project.run_pulumi("up", "--yes", "--skip-preview")
    directory = ContentsDirectory.load(contents_path.parents[1], "parity")
    return build_workload_environment(directory, directory.lock, directory.vendor)


def get_denial(cluster, *arguments, stdin=None):
    """Return the error of a server-side dry run, or None if the cluster accepts the request."""
    try:
        cluster.run_kubectl(*arguments, "--dry-run=server", stdin=stdin)
    except RuntimeError as error:
        denial = str(error)
        assert "failed calling webhook" not in denial
        return denial
    return None


def test_manifest_validation_agrees_with_the_cluster(cluster, environment, tmp_path):
    mismatches = []
    for text, _ in (*MANIFEST_CASES, *SIZE_CASES):
        findings = validate_manifest_text(tmp_path, text, environment)
        denial = get_denial(cluster, *APPLY_ARGUMENTS, stdin=text)
        if bool(findings) != bool(denial):
            mismatches.append((text[:500], findings, denial))
    assert mismatches == []


def test_config_validation_agrees_with_the_webhook(cluster, environment):
    mismatches = []
    for name, entries, _ in CONFIG_CASES:
        violations = list(check_serving_config({name: SERVING_CONFIG.get(name, {}) | entries}, environment.features))
        patch = f"--patch={json.dumps({'data': entries})}"
        denial = get_denial(cluster, "patch", "configmap", f"config-{name}", "--namespace=knative-serving", patch)
        if bool(violations) != bool(denial):
            mismatches.append((entries, violations, denial))
    assert mismatches == []


def test_transition_validation_agrees_with_the_webhook(cluster, registry, environment, tmp_path):
    def load_with_defaults(text):
        # The old manifest is really applied, so Serving's controller resolves its image: keep that on loopback.
        (document,) = load_manifest_text(tmp_path, text.replace("quay.io/shop", registry.host))
        apply_defaults(document.data, environment)
        return document.data

    for old_text, new_text, _ in TRANSITION_CASES:
        old_manifest = load_with_defaults(old_text)
        new_manifest = load_with_defaults(new_text)
        cluster.run_kubectl(*APPLY_ARGUMENTS, stdin=json.dumps(old_manifest))
        denial = get_denial(cluster, *APPLY_ARGUMENTS, stdin=json.dumps(new_manifest))
        assert any(check_transition(old_manifest, new_manifest)) == bool(denial), (new_text, denial)
