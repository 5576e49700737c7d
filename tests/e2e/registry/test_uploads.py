"""Uploads to registries and load balancers that limit, reject or interrupt requests."""

import itertools
import re
import signal
import subprocess
import threading
import time
from urllib.parse import urlsplit

import pytest

from sandbox.processes import wait_until
from sealift import oci
from sealift.http.retry import RetryPolicy
from sealift.http.url import append_query
from sealift.mirror.naming import Mirror
from tests.support.fault_proxy import DISCONNECT, Response, build_error_response
from tests.support.images import DOCKER_MEDIA_TYPES, compute_sha256, create_random_image, create_random_layer

APP = "gcr.io/app:1"
LARGE_LAYER = create_random_layer("large", 5_000_000)
LARGE_IMAGE = create_random_image(1, 0, [LARGE_LAYER])
SMALL_IMAGE = create_random_image(2)
IMAGES_WITH_SHARED_LAYER = {
    f"gcr.io/app-{seed}:1": create_random_image(seed, 1, [create_random_layer("base")]) for seed in range(4)
}
PUT_LARGE_LAYER = f"^PUT .*digest={compute_sha256(LARGE_LAYER)}"
PUT_BLOB = "^PUT .*/uploads/"
PUT_MANIFEST = "^PUT .*/manifests/"
BODY_LIMIT_BYTES = 1 << 20
INTERRUPTION_OFFSET = 4_500_000
TOO_LARGE = Response(413, b"<html><h1>413 Request Entity Too Large</h1></html>", {"Content-Type": "text/html"})
UNSUPPORTED = build_error_response(405, "UNSUPPORTED")


def interrupt_upload(request):
    return request.forward_truncated(INTERRUPTION_OFFSET)


def remove_digest_headers(request):
    response = request.forward()
    response.headers = {name: value for name, value in response.headers.items() if "Digest" not in name}
    return response


def forward_and_time_out(request):
    request.forward()
    return Response(504)


def stall_large_upload(proxy):
    """Block the first upload of the large layer at `INTERRUPTION_OFFSET`. Return an event that is then set."""
    stalled = threading.Event()

    def stall_request(request):
        interrupt_upload(request)
        stalled.set()
        return proxy.block_until_stopped()

    proxy.add_rule(PUT_LARGE_LAYER, stall_request, max_count=1)
    return stalled


@pytest.mark.parametrize("status", [401, 403, 404, 405])
def test_denied_mount_falls_back_to_an_upload_and_is_not_repeated(target, proxy, status):
    denial = proxy.add_rule("mount=", build_error_response(status, "DENIED"))
    pins, source = target.create_source(IMAGES_WITH_SHARED_LAYER)
    client = target.create_client()
    oci.push_images(pins[:2], source, client, target.mirror.get_destination)
    first_push_denial_count = denial.trigger_count
    oci.push_images([pins[0], *pins[2:]], source, client, target.mirror.get_destination)
    target.assert_serves_all(IMAGES_WITH_SHARED_LAYER)
    assert first_push_denial_count > 0
    assert denial.trigger_count == first_push_denial_count


def test_session_opened_in_place_of_a_mount_receives_the_upload(target, proxy):
    session_paths = []

    def ignore_mount_parameters(request):
        request.path = request.path.partition("?")[0]
        response = request.forward()
        session_paths.append(urlsplit(response.headers["Location"]).path)
        return response

    proxy.add_rule("mount=", ignore_mount_parameters)
    assert target.push_images(IMAGES_WITH_SHARED_LAYER).mounted.blob_count == 0
    target.assert_serves_all(IMAGES_WITH_SHARED_LAYER)
    assert [len(proxy.find_requests(f"^PUT {path}")) for path in session_paths] == [1, 1, 1]


def test_mount_with_a_server_error_falls_back_to_an_upload(target, proxy):
    failure = proxy.add_rule("mount=", Response(500))
    target.push_images(IMAGES_WITH_SHARED_LAYER)
    assert failure.trigger_count > 0
    target.assert_serves_all(IMAGES_WITH_SHARED_LAYER)


def test_blob_is_uploaded_in_one_request_by_default(target, proxy):
    proxy.add_rule("^PATCH", UNSUPPORTED)
    target.push_images({APP: LARGE_IMAGE})
    target.assert_serves("app:1", LARGE_IMAGE)
    assert proxy.find_requests("^PATCH") == []


@pytest.mark.parametrize("rejection", [TOO_LARGE, DISCONNECT], ids=["413", "disconnect"])
def test_body_size_limit_switches_to_chunks(target, proxy, rejection):
    target.client_options["retry_policy"] = RetryPolicy(initial_backoff_seconds=0.001)
    size_limit = proxy.add_rule("/uploads/", lambda request: rejection if request.size > BODY_LIMIT_BYTES else None)
    target.push_images({APP: LARGE_IMAGE})
    assert size_limit.trigger_count > 0
    target.assert_serves("app:1", LARGE_IMAGE)


@pytest.mark.parametrize("patch_response", [UNSUPPORTED, TOO_LARGE], ids=["405", "413"])
def test_rejected_upload_reports_the_image_size_and_status(target, proxy, patch_response):
    proxy.add_rule("^PATCH", patch_response)
    proxy.add_rule(PUT_LARGE_LAYER, TOO_LARGE)
    with pytest.raises(oci.OciError, match=rf"{APP}: .* 5\.0 MB: .*HTTP 413") as caught:
        target.push_images({APP: LARGE_IMAGE})
    assert caught.value.code == "blob-upload-rejected"
    assert "<html>" not in str(caught.value)
    assert target.list_tags("app") == []


def test_rejected_put_body_switches_to_patch_and_an_empty_put(target, proxy):
    invalid_upload = build_error_response(400, "BLOB_UPLOAD_INVALID")
    rejection = proxy.add_rule(PUT_BLOB, lambda request: invalid_upload if request.size else None)
    target.push_images({APP: SMALL_IMAGE})
    assert rejection.trigger_count > 0
    target.assert_serves("app:1", SMALL_IMAGE)


def test_latest_upload_location_is_used_verbatim(target, proxy):
    real_locations_by_alias = {}
    alias_numbers = itertools.count()

    def use_single_use_aliases(request):
        if request.path.startswith("/alias"):
            if request.size > BODY_LIMIT_BYTES:
                return TOO_LARGE
            alias, digest_parameter = re.fullmatch(r"(.*?)(?:&(digest=.*))?", request.path).groups("")
            real_location = real_locations_by_alias.pop(alias)
            request.path = append_query(real_location, digest_parameter) if digest_parameter else real_location
        response = request.forward()
        if "/uploads/" in response.headers.get("Location", ""):
            alias = f"/alias/{next(alias_numbers)}?state=a%2Fb%3D%3d+c&x="
            real_locations_by_alias[alias] = response.headers["Location"]
            response.headers["Location"] = "../" * 5 + alias.removeprefix("/")
        return response

    proxy.add_rule("/uploads/|/alias/", use_single_use_aliases)
    target.push_images({APP: LARGE_IMAGE})
    target.assert_serves("app:1", LARGE_IMAGE)
    assert len(proxy.find_requests("^PATCH")) > 4


@pytest.mark.parametrize(
    ("headers", "min_elapsed_seconds"), [({}, 0.02), ({"Retry-After": "1"}, 1), ({"Retry-After": "soon"}, 0.02)]
)
def test_rate_limited_push_waits_and_succeeds(target, proxy, headers, min_elapsed_seconds):
    target.client_options["retry_policy"] = RetryPolicy(initial_backoff_seconds=0.02)
    too_many_requests = build_error_response(429, "TOOMANYREQUESTS", headers)
    request_lock = threading.Lock()

    def reject_concurrent_requests(request):
        if not request_lock.acquire(blocking=False):
            return too_many_requests
        try:
            time.sleep(0.01)
            return request.forward()
        finally:
            request_lock.release()

    proxy.add_rule(PUT_MANIFEST, too_many_requests, max_count=1)
    proxy.add_rule(PUT_MANIFEST, reject_concurrent_requests)
    start_time = time.monotonic()
    target.push_images(IMAGES_WITH_SHARED_LAYER)
    assert time.monotonic() - start_time >= min_elapsed_seconds
    target.assert_serves_all(IMAGES_WITH_SHARED_LAYER)


def test_rate_limit_reduces_concurrency(target, proxy):
    active_requests = set()
    concurrency_samples = []

    def record_concurrency(request):
        active_requests.add(request)
        concurrency_samples.append(len(active_requests))
        time.sleep(0.01)
        active_requests.remove(request)

    client = target.create_client()
    proxy.add_rule("", build_error_response(429, "TOOMANYREQUESTS"), max_count=1)
    client.has_access(oci.Reference.parse(f"{target.mirror.url}/app"))
    proxy.add_rule("", record_concurrency)
    pins, _ = target.create_source(IMAGES_WITH_SHARED_LAYER)
    oci.find_missing_images(pins, client, target.mirror.get_destination)
    assert concurrency_samples == [1] * 8


@pytest.mark.parametrize(("headers", "expected_attempt_count"), [({}, 5), ({"Retry-After": "21600"}, 1)])
def test_persistent_rate_limit_is_reported(target, proxy, headers, expected_attempt_count):
    rate_limit = proxy.add_rule(PUT_MANIFEST, build_error_response(429, "TOOMANYREQUESTS", headers))
    with pytest.raises(oci.HttpError, match=f"{APP}: .*HTTP 429") as caught:
        target.push_images({APP: SMALL_IMAGE})
    assert caught.value.code == "rate-limited"
    assert rate_limit.trigger_count == expected_attempt_count


@pytest.mark.parametrize(("status", "code"), [(401, "UNAUTHORIZED"), (404, "NAME_UNKNOWN"), (400, "NAME_INVALID")])
def test_all_rejected_repositories_are_reported_before_any_upload_and_flatten_avoids_them(target, proxy, status, code):
    proxy.add_rule(rf" /v2/{target.prefix}/[^/]+/[^/]+/(blobs|manifests)/", build_error_response(status, code))
    images = {"gcr.io/a/b-c:1": SMALL_IMAGE, "gcr.io/a-b/c:1": LARGE_IMAGE, "gcr.io/shallow:1": SMALL_IMAGE}
    with pytest.raises(oci.AccessDeniedError) as caught:
        target.push_images(images)
    locations = [finding.location for finding in caught.value.findings]
    assert locations == [f"{target.mirror.url}/a-b/c", f"{target.mirror.url}/a/b-c"]
    assert proxy.find_requests("^(PUT|PATCH)") == []

    target.mirror = Mirror(target.mirror.url, flatten=True)
    target.push_images(images)
    for name, image in images.items():
        destination = target.mirror.get_destination(oci.Reference.parse(name))
        target.assert_serves(f"{destination.repository.removeprefix(f'{target.prefix}/')}:1", image)


@pytest.mark.parametrize("rejection", [Response(415), build_error_response(400, "MANIFEST_INVALID")])
def test_rejected_media_type_is_reported_and_not_converted(target, proxy, rejection):
    proxy.add_rule(PUT_MANIFEST, lambda request: rejection if "docker" in request.headers["Content-Type"] else None)
    with pytest.raises(oci.OciError, match=f"{APP}: .*{re.escape(DOCKER_MEDIA_TYPES['manifest'])}") as caught:
        target.push_images({APP: create_random_image(1, media_types=DOCKER_MEDIA_TYPES)})
    assert caught.value.code == "manifest-type-rejected"
    assert target.list_tags("app") == []


def test_manifest_rewritten_by_the_registry_is_detected(target, proxy):
    def append_newline(request):
        request.body += b"\n"

    proxy.add_rule(PUT_MANIFEST, append_newline)
    with pytest.raises(oci.OciError) as caught:
        target.push_images({APP: SMALL_IMAGE})
    assert caught.value.code == "manifest-rewritten"


@pytest.mark.parametrize(
    ("pattern", "action", "max_count"),
    [
        ("^HEAD", Response(405), 99),
        ("/manifests/", remove_digest_headers, 99),
        ("^HEAD", DISCONNECT, 2),
        ("^POST", Response(503, b"<html>"), 2),
        (PUT_BLOB, Response(502), 2),
        (PUT_BLOB, build_error_response(404, "BLOB_UPLOAD_UNKNOWN"), 2),
        (PUT_BLOB, build_error_response(429, "TOOMANYREQUESTS"), 2),
        (PUT_BLOB, forward_and_time_out, 2),
        (PUT_MANIFEST, build_error_response(400, "MANIFEST_BLOB_UNKNOWN"), 1),
    ],
)
def test_push_recovers_from_transient_errors(target, proxy, pattern, action, max_count):
    rule = proxy.add_rule(pattern, action, max_count)
    target.push_images({APP: SMALL_IMAGE})
    assert rule.trigger_count > 0
    target.assert_serves("app:1", SMALL_IMAGE)
    assert target.push_images({APP: SMALL_IMAGE}).changed == ()


def test_upload_stops_after_max_attempts(target, proxy):
    outage = proxy.add_rule(f"{PUT_LARGE_LAYER}|^PATCH", Response(503))
    with pytest.raises(oci.ServerUnreachableError, match=f"{APP}: .*HTTP 503"):
        target.push_images({APP: LARGE_IMAGE})
    assert outage.trigger_count == 5


def test_unresponsive_registry_times_out(target, proxy):
    retry_policy = RetryPolicy(max_attempts=2, initial_backoff_seconds=0.001, idle_timeout_seconds=0.1)
    target.client_options["retry_policy"] = retry_policy
    proxy.add_rule("", proxy.block_until_stopped)
    with pytest.raises(oci.ServerUnreachableError, match="timed out"):
        target.push_images({APP: SMALL_IMAGE})


def test_interrupted_upload_resumes_at_the_received_offset(target, proxy):
    interruption = proxy.add_rule(PUT_LARGE_LAYER, interrupt_upload, max_count=1)
    target.push_images({APP: LARGE_IMAGE})
    assert interruption.trigger_count == 1
    expected_sizes = [len(LARGE_LAYER) - INTERRUPTION_OFFSET] if target.resumes_interrupted_requests else []
    assert [request.size for request in proxy.find_requests("^PATCH")] == expected_sizes
    target.assert_serves("app:1", LARGE_IMAGE)


@pytest.mark.parametrize(
    ("pattern", "response"),
    [
        ("^GET .*/uploads/", build_error_response(404, "BLOB_UPLOAD_UNKNOWN")),
        ("^GET .*/uploads/", Response(204, headers={"Range": "0-4899999"})),
        ("^PATCH", UNSUPPORTED),
        ("^PATCH", build_error_response(416, "RANGE_INVALID")),
    ],
)
def test_upload_restarts_when_it_cannot_resume(target, proxy, pattern, response):
    if not target.resumes_interrupted_requests and pattern == "^PATCH":
        pytest.skip("the upload restarts on this registry, so no PATCH follows")
    proxy.add_rule(PUT_LARGE_LAYER, interrupt_upload, max_count=1)
    rule = proxy.add_rule(pattern, response)
    target.push_images({APP: LARGE_IMAGE})
    assert rule.trigger_count > 0
    target.assert_serves("app:1", LARGE_IMAGE)


def test_sigint_ends_a_blocked_push_and_the_next_process_resumes(target, proxy, tmp_path):
    stalled = stall_large_upload(proxy)
    layout = target.write_layout({APP: LARGE_IMAGE})
    command = ["env", "--default-signal=INT", *target.build_push_command(layout)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(stalled.is_set, "the upload")
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=15)  # The request's own timeout is 60 s.
    assert "Traceback" not in stderr
    assert process.returncode != 0
    is_resumed = "resumed an upload after 4.5 MB" in target.run_push_command(layout).stdout
    assert is_resumed == target.resumes_interrupted_requests
    target.assert_serves("app:1", LARGE_IMAGE)
    assert list((tmp_path / "sealift" / "uploads").iterdir()) == []


def test_stop_event_ends_a_blocked_push(target, proxy):
    with pytest.raises(oci.TransferCancelledError):
        target.push_images({APP: LARGE_IMAGE}, stop=stall_large_upload(proxy))
    assert target.list_tags("app") == []
