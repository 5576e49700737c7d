"""Each image that a project names is locked and rewritten, or `sealift lock` fails and says how to resolve it."""

import base64

import pytest
import yaml

from sealift.core.errors import SealiftError
from sealift.core.fields import get_field
from sealift.project.image_pinner import ImagePinner
from tests.support.fake_release import build_config_map, build_knative_service

WORKER_IMAGE = "quay.io/jobs/worker:3"
PRIVATE_IMAGE = "corp.test/jobs/private:3"
WITHOUT_KNATIVE = {"knative": False}


def build_resource(api_version, kind, spec, name="sample", namespace="team-a"):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def build_pod(*containers):
    return build_resource("v1", "Pod", {"containers": list(containers)})


def build_secret(value):
    data = {"settings": base64.b64encode(value.encode()).decode()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "sample"}, "data": data}


def build_kserve_pair(predictor_fields=(), **model_fields):
    runtime_spec = {
        "supportedModelFormats": [{"name": "tensorflow", "autoSelect": True}],
        "containers": [{"name": "kserve-container", "image": WORKER_IMAGE}],
    }
    predictor = {"model": {"modelFormat": {"name": "tensorflow"}, **model_fields}, **dict(predictor_fields)}
    runtime_name = "kserve-tensorflow-serving"
    return [
        build_resource("serving.kserve.io/v1alpha1", "ClusterServingRuntime", runtime_spec, runtime_name, None),
        build_resource("serving.kserve.io/v1beta1", "InferenceService", {"predictor": predictor}),
    ]


def get_planned_object(plan, kind):
    (manifest,) = (manifest for manifest in plan.steps[-1].objects if manifest["kind"] == kind)
    return manifest


def get_address(plan, source, *, tagged=False):
    return plan.registry.get_image_address(plan.lock.pins[source], tagged=tagged)


def get_lock_finding(project, contents, workloads=()):
    with pytest.raises(SealiftError) as caught:
        project.write_project(contents, workloads).run_lock()
    (finding,) = caught.value.findings
    return finding


@pytest.fixture(autouse=True)
def publish_images(fake_project):
    fake_project.add_image(WORKER_IMAGE)
    fake_project.add_image(PRIVATE_IMAGE)


@pytest.fixture
def looked_up_sources(monkeypatch):
    """The references that the test has asked a registry for."""
    sources = []
    resolve_pin = ImagePinner._resolve_pin

    def record_lookup(pinner, store, source):
        sources.append(source)
        return resolve_pin(pinner, store, source)

    monkeypatch.setattr(ImagePinner, "_resolve_pin", record_lookup)
    return sources


def test_images_in_text_need_no_declaration(build_locked_plan):
    service = build_knative_service("a", args=[f"--worker={WORKER_IMAGE}"])
    config_map = build_config_map("launcher", {"pod.yaml": f"containers:\n  - image: {WORKER_IMAGE}  # worker\n"})
    plan = build_locked_plan(workloads=[service, config_map])
    (container,) = get_planned_object(plan, "Service")["spec"]["template"]["spec"]["containers"]
    assert container["args"] == [f"--worker={get_address(plan, WORKER_IMAGE, tagged=True)}"]
    expected_text = f"containers:\n  - image: {get_address(plan, WORKER_IMAGE)}  # worker\n"
    assert get_planned_object(plan, "ConfigMap")["data"] == {"pod.yaml": expected_text}


def test_unknown_host_is_reported_without_a_lookup(fake_project, looked_up_sources):
    finding = get_lock_finding(fake_project, WITHOUT_KNATIVE, [build_config_map("a", {"worker": PRIVATE_IMAGE})])
    assert finding.code == "image-unconfirmed"
    assert finding.location == "stacks/dev/workloads/all.yaml:3: data.worker"
    assert f'`images: ["{PRIVATE_IMAGE}"]`' in finding.hint
    assert f'`ignoreImages: ["{PRIVATE_IMAGE}"]`' in finding.hint
    assert looked_up_sources == []


@pytest.mark.parametrize(
    ("contents", "is_rewritten"),
    [
        ({"images": [PRIVATE_IMAGE]}, True),
        ({"sources": {"registries": {"corp.test": "https://cache.test"}}}, True),
        ({"ignoreImages": ["corp.test/jobs/*"]}, False),
        ({"internal": ["corp.test"]}, False),
    ],
)
def test_one_declaration_resolves_an_unknown_host(build_locked_plan, contents, is_rewritten):
    plan = build_locked_plan(WITHOUT_KNATIVE | contents, [build_config_map("a", {"worker": PRIVATE_IMAGE})])
    expected_value = get_address(plan, PRIVATE_IMAGE, tagged=True) if is_rewritten else PRIVATE_IMAGE
    assert get_planned_object(plan, "ConfigMap")["data"] == {"worker": expected_value}


def test_missing_image_is_an_error(fake_project):
    finding = get_lock_finding(fake_project, WITHOUT_KNATIVE, [build_config_map("a", {"worker": "quay.io/jobs/b:1"})])
    assert "data.worker" in finding.location
    assert '`ignoreImages: ["quay.io/jobs/b:1"]`' in finding.hint


def test_lock_records_text_that_is_no_image(fake_project, looked_up_sources):
    fake_project.write_project(WITHOUT_KNATIVE, [build_config_map("a", {"protocol": "tls:1.3"})])
    assert fake_project.run_lock().discovery.not_images == ["docker.io/library/tls:1.3"]
    assert fake_project.run_lock().discovery.not_images == looked_up_sources
    assert get_planned_object(fake_project.build_plan(), "ConfigMap")["data"] == {"protocol": "tls:1.3"}


def test_new_image_in_text_makes_the_lock_stale(fake_project):
    fake_project.write_project(WITHOUT_KNATIVE).run_lock()
    fake_project.write_project(WITHOUT_KNATIVE, [build_config_map("a", {"worker": WORKER_IMAGE})])
    with pytest.raises(SealiftError) as caught:
        fake_project.build_plan()
    assert caught.value.code == "image-not-locked"


def test_variable_tag_is_reported_until_the_image_is_listed(fake_project, build_locked_plan):
    workloads = [build_config_map("a", {"script": "run quay.io/jobs/worker:$VERSION"})]
    assert get_lock_finding(fake_project, WITHOUT_KNATIVE, workloads).code == "image-tag-unknown"
    plan = build_locked_plan(WITHOUT_KNATIVE | {"images": [WORKER_IMAGE]}, workloads)
    assert get_planned_object(plan, "ConfigMap")["data"] == {"script": "run mirror.test/k/jobs/worker:$VERSION"}


def test_secret_value_is_rewritten(build_locked_plan):
    plan = build_locked_plan(WITHOUT_KNATIVE, [build_secret(f"worker={WORKER_IMAGE}")])
    encoded_value = get_planned_object(plan, "Secret")["data"]["settings"].get_secret_value()
    assert base64.b64decode(encoded_value).decode() == f"worker={get_address(plan, WORKER_IMAGE, tagged=True)}"


@pytest.mark.parametrize("value", ["corp.test/hunter:2", "quay.io/a/hunter:2", "quay.io/a/hunter:$TAG"])
def test_secret_value_is_never_printed(fake_project, value):
    finding = get_lock_finding(fake_project, WITHOUT_KNATIVE, [build_secret(value)])
    assert "data.settings" in finding.location
    assert "hunter" not in str(finding)


@pytest.mark.parametrize(
    "value", ["admin:1.hunter", "team/admin:1.hunter", "IMAGE_SERVER=admin:hunter", "image: ${sealift:secrets.hunter}"]
)
def test_password_is_not_sent_to_a_registry(fake_project, looked_up_sources, value):
    lock = fake_project.write_project(WITHOUT_KNATIVE, [build_secret(value)]).run_lock()
    assert looked_up_sources == []
    assert "hunter" not in lock.to_yaml()


def test_placeholders_are_left_as_written(build_locked_plan):
    policy = build_resource("kyverno.io/v1", "Policy", {"pattern": {"containers": [{"image": "!*:latest"}]}})
    plan = build_locked_plan(WITHOUT_KNATIVE, [build_pod({"name": "istio-proxy", "image": "auto"}), policy])
    assert get_planned_object(plan, "Pod")["spec"]["containers"][0]["image"] == "auto"
    assert get_planned_object(plan, "Policy")["spec"] == policy["spec"]


def test_placeholder_in_a_pod_is_an_error(fake_project):
    pod = build_pod({"name": "a", "image": "${IMAGE}"})
    assert get_lock_finding(fake_project, WITHOUT_KNATIVE, [pod]).code == "image-name-invalid"


def test_internal_matches_whole_path_segments(build_locked_plan):
    pod = build_pod({"name": "a", "image": WORKER_IMAGE}, {"name": "b", "image": "quay.io/job/local:1"})
    plan = build_locked_plan(WITHOUT_KNATIVE | {"internal": ["quay.io/job"]}, [pod])
    images = [container["image"] for container in get_planned_object(plan, "Pod")["spec"]["containers"]]
    assert images == [get_address(plan, WORKER_IMAGE), "quay.io/job/local:1"]


def test_lock_without_discovery_keeps_its_plan(fake_project):
    """sealift 0.1.0 matched `internal` as a string prefix, and read only container images."""
    fake_project.write_project({"images": [WORKER_IMAGE]}).run_lock()
    lock_path = fake_project.root / "stacks/dev/lock.yaml"
    old_lock = yaml.safe_load(lock_path.read_text())
    del old_lock["discovery"]
    lock_path.write_text(yaml.safe_dump(old_lock))
    override = {"registry": {"override": {"controller/controller": PRIVATE_IMAGE}}}
    contents = {"images": [WORKER_IMAGE], "internal": ["loc"], "knative": {"serving": {"spec": override}}}
    pod = build_pod({"name": "a", "image": "local/a:1", "args": [WORKER_IMAGE, PRIVATE_IMAGE]})
    plan = fake_project.write_project(contents, [pod]).build_plan()
    assert get_planned_object(plan, "Pod")["spec"] == pod["spec"]
    assert plan.serving.resource["spec"]["registry"]["override"]["controller/controller"] == PRIVATE_IMAGE
    assert plan.access.service_accounts == []


@pytest.mark.parametrize("contents", [{}, {"internal": ["mirror.test/"]}])
@pytest.mark.parametrize("version", ["@{digest}", ":3"])
def test_site_manifest_may_name_the_mirror(fake_project, contents, version):
    fake_project.write_project(WITHOUT_KNATIVE | contents | {"images": [WORKER_IMAGE]}, site={"workloads": ["local"]})
    image = "mirror.test/k/jobs/worker" + version.format(digest=fake_project.run_lock().pins[WORKER_IMAGE].digest)
    (fake_project.root / "local").mkdir()
    (fake_project.root / "local/pod.yaml").write_text(yaml.safe_dump(build_pod({"name": "a", "image": image})))
    plan = fake_project.build_plan()
    expected_image = image if contents else get_address(plan, WORKER_IMAGE)
    assert get_planned_object(plan, "Pod")["spec"]["containers"][0]["image"] == expected_image
    assert plan.access.service_accounts == [("team-a", "default")]


@pytest.mark.parametrize("image", [WORKER_IMAGE, "mirror.test/k/jobs/worker:3"])
def test_site_manifest_with_an_unlocked_image_is_rejected(fake_project, image):
    fake_project.write_project(WITHOUT_KNATIVE, site={"workloads": ["local"]}).run_lock()
    (fake_project.root / "local").mkdir()
    (fake_project.root / "local/a.yaml").write_text(yaml.safe_dump(build_config_map("a", {"worker": image})))
    with pytest.raises(SealiftError) as caught:
        fake_project.build_plan()
    assert caught.value.code == "image-not-locked"


def test_knative_overrides_are_locked_and_take_effect(build_locked_plan):
    spec = {
        "registry": {"override": {"migrate": PRIVATE_IMAGE}, "imagePullSecrets": [{"name": "vendor"}]},
        "config": {"deployment": {"queue-sidecar-image": WORKER_IMAGE}},
    }
    values = {"knative_operator": {"knative_operator": {"image": "quay.io/jobs/worker", "tag": "3"}}}
    plan = build_locked_plan({"knative": {"serving": {"spec": spec}, "operator": {"values": values}}})
    planned_spec = plan.serving.resource["spec"]
    overrides = planned_spec["registry"]["override"]
    assert overrides["migrate-serving-/migrate"] == overrides["migrate"] == get_address(plan, PRIVATE_IMAGE)
    assert not any(key.startswith("knative.") for key in overrides)
    assert planned_spec["registry"]["imagePullSecrets"] == [{"name": "vendor"}, {"name": plan.pull_secret_name}]
    assert planned_spec["config"]["config-deployment"]["queue-sidecar-image"] == get_address(plan, WORKER_IMAGE)
    operator_image = "{image}:{tag}".format_map(plan.operator.values["knative_operator"]["knative_operator"])
    assert operator_image == get_address(plan, WORKER_IMAGE, tagged=True)
    assert {WORKER_IMAGE, PRIVATE_IMAGE} <= {pin.source for pin in plan.images["platform"]}


@pytest.mark.parametrize(
    ("knative", "code"),
    [
        ({"operator": {"values": {"knative_operator": {"knative_operator": {"tag": "v2"}}}}}, "partial-image-override"),
        ({"serving": {"spec": {"registry": {"default": "corp.test/${NAME}:1"}}}}, "ineffective-image-override"),
        ({"serving": {"spec": {"registry": {"override": {"queue-proxy": None}}}}}, "removed-image-override"),
    ],
)
def test_knative_override_that_cannot_work_is_rejected(fake_project, knative, code):
    assert get_lock_finding(fake_project, {"knative": knative}).code == code


@pytest.mark.parametrize(
    ("model_fields", "expected_tag"),
    [({"resources": {"limits": {"nvidia.com/gpu": "1"}}}, "3-gpu"), ({"runtimeVersion": "4"}, "4")],
)
def test_image_that_kserve_derives_must_be_named(fake_project, model_fields, expected_tag):
    expected_image = fake_project.add_image(f"quay.io/jobs/worker:{expected_tag}")
    finding = get_lock_finding(fake_project, {}, build_kserve_pair(**model_fields))
    assert finding.code == "derived-runtime-image"
    assert f"`image: {expected_image}`" in finding.hint
    lock = fake_project.write_project({}, build_kserve_pair(image=expected_image, **model_fields)).run_lock()
    assert expected_image in lock.pins


@pytest.mark.parametrize("account_name", ["default", "models"])
def test_inference_service_gets_the_pull_secret_for_a_shared_runtime(build_locked_plan, account_name):
    plan = build_locked_plan(workloads=build_kserve_pair({"serviceAccountName": account_name}))
    assert plan.access.service_accounts == [("team-a", account_name)]


@pytest.mark.parametrize(
    ("api_version", "spec", "secret_path", "expected_text"),
    [
        (
            "apps.nvidia.com/v1alpha1",
            {"image": {"repository": "quay.io/jobs/worker", "tag": "3"}},
            ("image", "pullSecrets"),
            "[SECRET]",
        ),
        (
            "apps.nvidia.com/v1alpha1",
            {"ngc": {"modelPuller": WORKER_IMAGE, "pullSecret": "vendor"}},
            ("ngc", "pullSecret"),
            "SECRET",
        ),
        (
            "gateway.envoyproxy.io/v1alpha1",
            {"envoyDeployment": {"container": {"image": WORKER_IMAGE}}},
            ("envoyDeployment", "pod", "imagePullSecrets"),
            "[{name: SECRET}]",
        ),
        ("a.test/v1", {"agent": {"image": WORKER_IMAGE}, "pullSecrets": ["a"]}, ("pullSecrets",), "[a, SECRET]"),
    ],
)
def test_custom_resource_passes_the_pull_secret(build_locked_plan, api_version, spec, secret_path, expected_text):
    plan = build_locked_plan(WITHOUT_KNATIVE, [build_resource(api_version, "Sample", spec)])
    expected_value = yaml.safe_load(expected_text.replace("SECRET", plan.pull_secret_name))
    assert get_field(get_planned_object(plan, "Sample"), "spec", *secret_path) == expected_value


def test_crd_locates_the_pull_secret_field(build_locked_plan):
    secrets_schema = {"type": "array", "items": {"type": "object"}}
    spec_schema = {"type": "object", "properties": {"imageName": {"type": "string"}, "pullSecrets": secrets_schema}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec_schema}}}
    crd_spec = {
        "group": "a.test",
        "names": {"kind": "Sample", "plural": "samples"},
        "scope": "Namespaced",
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    crd = build_resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", crd_spec, "samples.a.test", None)
    plan = build_locked_plan(WITHOUT_KNATIVE, [crd, build_resource("a.test/v1", "Sample", {"imageName": WORKER_IMAGE})])
    assert get_planned_object(plan, "Sample")["spec"]["pullSecrets"] == [{"name": plan.pull_secret_name}]
