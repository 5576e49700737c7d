"""Attachment of the mirror's pull secret, named `mirror`, beside the user's pull secrets."""

import pytest

from tests.support.workload_samples import (
    CURRENT_RCO,
    INTERNAL_CONTENTS,
    LEGACY_RCO,
    build_environment,
    format_knative_service,
    format_manifest,
    format_runtime_component,
    index_by_name,
    list_pull_secret_names,
    load_manifest_text,
    render_documents,
    render_manifest_text,
    render_single_manifest,
)


def format_service_account(name):
    return format_manifest("v1", "ServiceAccount", name, "imagePullSecrets: [{name: existing}]")


@pytest.mark.parametrize(
    ("rco_version", "spec", "expected_pull_secret"),
    [(LEGACY_RCO, "", "mirror"), (CURRENT_RCO, "pullSecret: vendor", "vendor,mirror")],
)
def test_pull_secret_field_is_used_if_the_operator_supports_the_value(
    tmp_path, rco_version, spec, expected_pull_secret
):
    text = format_runtime_component(spec, rco_version)
    manifests = index_by_name(render_manifest_text(tmp_path, text, build_environment(rco_version)))
    assert list(manifests) == ["RuntimeComponent/web"]
    assert manifests["RuntimeComponent/web"]["spec"]["pullSecret"] == expected_pull_secret


def test_legacy_operator_gets_a_service_account_with_both_pull_secrets(tmp_path):
    text = format_runtime_component("pullSecret: vendor", LEGACY_RCO)
    manifests = index_by_name(render_manifest_text(tmp_path, text, build_environment(LEGACY_RCO)))
    assert manifests["RuntimeComponent/web"]["spec"]["pullSecret"] == "vendor"
    assert list_pull_secret_names(manifests["ServiceAccount/web"]) == ["vendor", "mirror"]


def test_component_pull_secret_is_the_entry_that_the_legacy_operator_overwrites(tmp_path):
    text = format_runtime_component("pullSecret: vendor", LEGACY_RCO) + format_service_account("web")
    manifests = index_by_name(render_manifest_text(tmp_path, text, build_environment(LEGACY_RCO)))
    assert list_pull_secret_names(manifests["ServiceAccount/web"]) == ["vendor", "existing", "mirror"]


@pytest.mark.parametrize(
    "account_spec", ["serviceAccountName: runner", "serviceAccount: {}, serviceAccountName: runner"]
)
def test_component_pull_secret_is_added_to_its_managed_service_account(tmp_path, account_spec):
    text = format_runtime_component(f"createKnativeService: true, pullSecret: vendor, {account_spec}")
    rendered = render_manifest_text(tmp_path, text + format_service_account("runner"))
    service_account = index_by_name(rendered)["ServiceAccount/runner"]
    assert list_pull_secret_names(service_account) == ["existing", "vendor", "mirror"]
    assert rendered.service_accounts == []


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        (format_knative_service(image="harbor.test/a"), ["default"]),  # queue-proxy comes from the mirror.
        (format_knative_service("serviceAccountName: runner"), ["runner"]),
        (format_runtime_component("serviceAccountName: runner"), ["runner"]),
        (format_runtime_component("serviceAccountName: runner", image="harbor.test/a"), []),
        (
            format_runtime_component("serviceAccountName: runner, createKnativeService: true", image="harbor.test/a"),
            ["runner"],
        ),
        (
            format_manifest("sources.knative.dev/v1", "ApiServerSource", "a", "spec: {serviceAccountName: events}"),
            ["events"],
        ),
        (format_manifest("eventing.knative.dev/v1", "Broker", "a"), []),
    ],
)
def test_unmanaged_service_accounts_are_listed_if_their_pods_pull_from_the_mirror(tmp_path, text, expected_names):
    documents = load_manifest_text(tmp_path, text)
    environment = build_environment(contents=INTERNAL_CONTENTS)
    assert render_documents(documents, environment).service_accounts == [("default", name) for name in expected_names]
    assert render_documents(documents, environment, pull_secret=None).service_accounts == []


def test_pod_with_pull_secrets_gets_the_mirror_secret_appended(tmp_path):
    service = render_single_manifest(tmp_path, format_knative_service("imagePullSecrets: [{name: vendor}]"))
    assert list_pull_secret_names(service["spec"]["template"]["spec"]) == ["vendor", "mirror"]
