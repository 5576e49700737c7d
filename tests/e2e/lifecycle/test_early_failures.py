"""An install that cannot succeed fails early, and reports the cause."""

import pytest
import yaml

from tests.support.connected_host import bundle_dev_contents

TIMEOUT_MESSAGE = "not ready after"


@pytest.fixture(scope="module")
def run_failing_update(fake_upstream, project, cluster, registry):
    """A function that runs `pulumi up` with a Serving spec and a site, expects failure, and returns the diagnostics."""
    bundle_path = bundle_dev_contents(project, fake_upstream, fake_upstream.publish_module_release())
    contents_file = project.path / "stacks/dev/contents.yaml"

    def run_failing_update(serving_spec, **site):
        # Not `write_contents`, which would drop the null values of `serving_spec`.
        contents = yaml.safe_load(contents_file.read_text())
        contents["knative"]["serving"] = {"spec": serving_spec}
        contents_file.write_text(yaml.safe_dump(contents, sort_keys=False))
        project.configure_stack("dev", cluster, registry, bundle=bundle_path, **site)
        result = project.run_pulumi("up", "--yes", "--skip-preview", check=False)
        assert result.returncode != 0
        assert "Traceback" not in result.stdout
        return result.stdout.partition("Diagnostics:")[2]

    return run_failing_update


def test_unreachable_webhook_fails_with_status_message_of_knative_serving(run_failing_update, cluster):
    cluster.block_webhooks()
    try:
        diagnostics = run_failing_update({}, timeouts={"serving": "12s"})
    finally:
        cluster.block_webhooks(0)
    assert "KnativeServing knative-serving/knative-serving: not Ready" in diagnostics
    assert "failed calling webhook" in diagnostics


def test_removed_image_override_is_rejected_with_its_field(run_failing_update):
    diagnostics = run_failing_update({"registry": {"override": {"activator/activator": None}}})
    assert "knative.serving.spec.registry.override.activator/activator: null removes sealift's override" in diagnostics


def test_missing_pull_secret_reports_pod_image_and_reason(run_failing_update, registry):
    diagnostics = run_failing_update({"registry": {"imagePullSecrets": None}})
    assert "Pod knative-serving/" in diagnostics
    assert f"cannot pull {registry.host}/mirror/" in diagnostics
    assert "no secret: the pod names no pull secret" in diagnostics
    assert TIMEOUT_MESSAGE not in diagnostics
