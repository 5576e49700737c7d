"""The diagnosis of a failed image pull."""

import pytest

from sealift.cluster.health.findings import TerminalFinding
from sealift.cluster.health.pods import find_pod_problems
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import BEFORE_RUN, DURING_RUN, build_live_object, create_fake_snapshot

IMAGE = "mirror.test/k/not-found/unauthorized@sha256:401"  # The name must not affect the diagnosis.
NOT_FOUND_ERROR = f"failed to resolve image: {IMAGE}: not found"
PULL_SECRET = create_object("v1", "Secret", "creds", "team")


def build_waiting_pod(runtime_error, image=IMAGE, secret_names=("creds",), creation_time=DURING_RUN):
    spec = {
        "containers": [{"name": "main", "image": image}],
        "imagePullSecrets": [{"name": name} for name in secret_names],
    }
    state = {"waiting": {"reason": "ErrImagePull", "message": runtime_error}}
    status = {"containerStatuses": [{"name": "main", "state": state}]}
    pod = create_object("v1", "Pod", "app", "team", spec=spec, status=status)
    return build_live_object(pod, {"metadata": {"creationTimestamp": creation_time}})


def diagnose_pod(pod, *other_objects):
    (finding,) = find_pod_problems(pod, create_fake_snapshot(PULL_SECRET, *other_objects))
    return finding


@pytest.mark.parametrize(
    ("runtime_error", "expected_code"),
    [
        (f'failed to resolve reference "{IMAGE}": {IMAGE}: not found', "pull-not-mirrored"),
        (f"reading manifest sha256:401 in {IMAGE.partition('@')[0]}: manifest unknown", "pull-not-mirrored"),
        ("unexpected status from HEAD request to https://mirror.test/v2/a: 401 Unauthorized", "pull-wrong-password"),
        ("unable to retrieve auth token: invalid username/password: unauthorized", "pull-wrong-password"),
        ("tls: failed to verify certificate: x509: certificate signed by unknown authority", "pull-untrusted-ca"),
        ("no match for platform in manifest: not found", "pull-wrong-platform"),
        ('no image found in image index for architecture "arm64"', "pull-wrong-platform"),
        ("http: server gave HTTP response to HTTPS client", "pull-plain-http"),
        (
            'Head "https://mirror.test/v2/k/not-found/unauthorized/manifests/sha256:401": dial tcp: i/o timeout',
            "pull-registry-unreachable",
        ),
        (NOT_FOUND_ERROR, "pull-not-mirrored"),
        (
            "pull access denied, repository does not exist: insufficient_scope: authorization failed",
            "pull-wrong-password",
        ),
        ("failed to extract layer: write /var/lib/containerd/a: no space left on device", "pull-disk-full"),
        ("pull QPS exceeded", "pull-rate-limited"),
        ("unexpected status from GET request to https://mirror.test/v2: 429 Too Many Requests", "pull-rate-limited"),
        ("Source image rejected: A signature was required, but no signature exists", "pull-signature-rejected"),
        ("x509: certificate has expired or is not yet valid", "pull-invalid-certificate"),
        ("unexpected status from GET request to https://mirror.test/v2: 503 Service Unavailable", "pull-failed"),
        ("parent snapshot sha256:1 does not exist: not found", "pull-failed"),
        ("open /var/lib/containerd/a: permission denied", "pull-failed"),
    ],
)
def test_diagnosis_classifies_and_quotes_the_runtime_error(runtime_error, expected_code):
    finding = diagnose_pod(build_waiting_pod(runtime_error))
    assert finding.code == expected_code
    assert runtime_error in finding.message


@pytest.mark.parametrize(
    ("secret_names", "expected_code", "is_terminal"),
    [((), "pull-secret-not-named", True), (("absent",), "pull-secret-missing", False)],
)
def test_authentication_error_without_a_secret_is_not_a_wrong_password(secret_names, expected_code, is_terminal):
    finding = diagnose_pod(build_waiting_pod("no basic auth credentials", secret_names=secret_names))
    assert (finding.code, isinstance(finding, TerminalFinding)) == (expected_code, is_terminal)


def test_image_outside_the_mirror_takes_precedence_over_the_runtime_error():
    pod = build_waiting_pod("network is unreachable", image="gcr.io/a")
    assert diagnose_pod(pod).code == "pull-outside-mirror"


def test_diagnosis_reads_the_error_from_an_event_before_kubernetes_1_32():
    pod = build_waiting_pod(f'Back-off pulling image "{IMAGE}"')
    event = create_object(
        "v1",
        "Event",
        "pull-failed",
        "team",
        involvedObject={"uid": pod["metadata"]["uid"]},
        message=f'Failed to pull image "{IMAGE}": x509: certificate signed by unknown authority',
    )
    assert diagnose_pod(pod, event).code == "pull-untrusted-ca"


@pytest.mark.parametrize(("creation_time", "is_terminal"), [(DURING_RUN, True), (BEFORE_RUN, False)])
def test_pull_failure_is_terminal_only_for_a_pod_created_during_the_run(creation_time, is_terminal):
    finding = diagnose_pod(build_waiting_pod(NOT_FOUND_ERROR, creation_time=creation_time))
    assert isinstance(finding, TerminalFinding) == is_terminal


@pytest.mark.parametrize(
    "runtime_error",
    ["503 Service Unavailable", "pull QPS exceeded", "dial tcp: i/o timeout", "401 Unauthorized", "x509: expired"],
)
def test_recoverable_pull_failure_is_not_terminal(runtime_error):
    assert not isinstance(diagnose_pod(build_waiting_pod(runtime_error)), TerminalFinding)


def test_pull_failure_is_not_terminal_during_a_retry():
    pod = build_waiting_pod(NOT_FOUND_ERROR)
    involved_object = {"uid": pod["metadata"]["uid"]}
    event = create_object("v1", "Event", "e", "team", involvedObject=involved_object, type="Normal", reason="Pulling")
    assert not isinstance(diagnose_pod(pod, event), TerminalFinding)


def test_finding_is_the_same_during_a_backoff():
    backoff_message = f'Back-off pulling image "{IMAGE}": ErrImagePull: {NOT_FOUND_ERROR}'
    assert diagnose_pod(build_waiting_pod(backoff_message)) == diagnose_pod(build_waiting_pod(NOT_FOUND_ERROR))


def test_long_runtime_error_is_quoted_from_its_start():
    message = diagnose_pod(build_waiting_pod("first words " + "x" * 5000)).message
    assert "The node reported: first words" in message
    assert len(message) < 1500


def test_untrusted_ca_hint_names_the_rke2_configuration():
    finding = diagnose_pod(build_waiting_pod("x509: certificate signed by unknown authority"))
    assert 'configs."mirror.test".tls.ca_file in /etc/rancher/rke2/registries.yaml' in finding.hint


@pytest.mark.parametrize(
    ("managed_name", "expected_code"), [("app", "pull-injected-container"), ("main", "pull-outside-mirror")]
)
def test_container_without_a_field_manager_is_reported_as_injected(managed_name, expected_code):
    pod = build_waiting_pod("network is unreachable", image="docker.io/istio/proxyv2")
    pod["metadata"]["managedFields"] = [
        {"fieldsV1": {"f:spec": {"f:containers": {f'k:{{"name":"{managed_name}"}}': {}}}}}
    ]
    assert diagnose_pod(pod).code == expected_code
