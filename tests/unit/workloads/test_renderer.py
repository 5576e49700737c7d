"""Rewriting of images, and the order of the rendered objects."""

import copy

import pytest

from sealift.workloads.image_policy import ImagePolicy
from tests.support.workload_samples import (
    INTERNAL_CONTENTS,
    build_environment,
    format_manifest,
    format_runtime_component,
    index_by_name,
    load_manifest_text,
    render_documents,
    render_manifest_text,
)


@pytest.fixture
def documents_with_images(tmp_path):
    containers = "initContainers: [{name: a, image: busybox}], sidecarContainers: [{name: b, image: harbor.test/b}]"
    cron_job_spec = "spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: ghcr.io/a/b}]}}}}}"
    text = format_runtime_component(containers, image="my-project/stream:1")
    text += format_manifest("batch/v1", "CronJob", "report", cron_job_spec)
    return load_manifest_text(tmp_path, text)


def test_only_external_images_are_locked(documents_with_images):
    policy = ImagePolicy(build_environment(contents=INTERNAL_CONTENTS).contents)
    mentions = [*policy.find_mentions(document.data) for document in documents_with_images]
    images = [mention.image for mention in mentions if policy.is_external(mention.image)]
    assert images == ["busybox", "ghcr.io/a/b"]


def test_only_external_images_are_rewritten(documents_with_images):
    manifests = index_by_name(render_documents(documents_with_images, build_environment(contents=INTERNAL_CONTENTS)))
    component_spec = manifests["RuntimeComponent/web"]["spec"]
    pod_spec = manifests["CronJob/report"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert component_spec["applicationImage"] == "my-project/stream:1"
    assert component_spec["sidecarContainers"][0]["image"] == "harbor.test/b"
    assert component_spec["initContainers"][0]["image"] == "mirror.test/busybox"
    assert pod_spec["containers"][0]["image"] == "mirror.test/ghcr.io/a/b"


def test_rendering_does_not_change_its_input(documents_with_images):
    original_manifests = copy.deepcopy([document.data for document in documents_with_images])
    render_documents(documents_with_images, build_environment(contents=INTERNAL_CONTENTS))
    assert [document.data for document in documents_with_images] == original_manifests


def test_objects_are_ordered_by_dependency(tmp_path):
    text = (
        format_manifest("rc.app.stacks/v1", "RuntimeOperation", "a")
        + format_manifest("sources.knative.dev/v1", "PingSource", "a")
        + format_runtime_component()
        + format_manifest("v1", "Secret", "token", "type: kubernetes.io/service-account-token")
        + format_manifest("v1", "ConfigMap", "a", metadata="namespace: shop")
        + format_manifest("v1", "Namespace", "shop", metadata="labels: {a: b}")
        + format_manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a")
    )
    rendered = render_manifest_text(tmp_path, text)
    assert [[manifest["kind"] for manifest in wave] for wave in rendered.waves] == [
        ["CustomResourceDefinition"],
        ["ConfigMap"],
        ["Secret", "RuntimeComponent"],
        ["PingSource"],
        ["RuntimeOperation"],
    ]
    assert [namespace["metadata"] for namespace in rendered.namespaces] == [
        {"name": "default"},
        {"name": "shop", "labels": {"a": "b"}},
    ]
