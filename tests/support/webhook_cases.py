"""Manifests and ConfigMap entries, each with the code that sealift reports, or None if the cluster accepts it.

The unit tests compare sealift with these codes. An end-to-end test compares it with the real API server and webhook.
"""

from tests.support.workload_samples import format_manifest

SERVING_CONFIG = {
    "defaults": {"max-revision-timeout-seconds": "900"},
    "features": {
        "kubernetes.podspec-init-containers": "enabled",
        "kubernetes.podspec-persistent-volume-claim": "enabled",
        "kubernetes.podspec-persistent-volume-write": "allowed",
        "kubernetes.podspec-tolerations": "allowed",
        "multi-container-probing": "enabled",
    },
}
_IMAGE = "image: 'quay.io/shop/app:1'"
_PORT = "ports: [{containerPort: 8080}]"
_VOLUME = "volumes: [{name: data, configMap: {name: a}}]"
_MOUNT = "volumeMounts: [{name: data, mountPath: /data}]"
_CLAIM = "volumes: [{name: data, persistentVolumeClaim: {claimName: a, readOnly: true}}]"
_ANNOTATION = "invalid-serving-annotation"


def format_service(pod="", container="", *, template="", spec="", metadata="", kind="Service"):
    """Return a Knative Service `model` with flow-style entries at each level. `template` is in its metadata."""
    pod_spec = f"{{containers: [{{{_IMAGE}, {container}}}], {pod}}}"
    body = f"spec: {{template: {{metadata: {{{template}}}, spec: {pod_spec}}}, {spec}}}"
    return format_manifest("serving.knative.dev/v1", kind, "model", body, metadata)


def format_deployment(spec="", pod="", container="", *, api_version="apps/v1", kind="Deployment"):
    """Return a valid Deployment with additional flow-style entries at each level."""
    pod_spec = f"{{containers: [{{name: a, {_IMAGE}, {container}}}], {pod}}}"
    template = f"{{metadata: {{labels: {{app: a}}}}, spec: {pod_spec}}}"
    body = f"spec: {{selector: {{matchLabels: {{app: a}}}}, template: {template}, {spec}}}"
    return format_manifest(api_version, kind, "shop", body)


def _format_autoscaling(**annotations):
    entries = (f"autoscaling.knative.dev/{key.replace('_', '-')}: '{value}'" for key, value in annotations.items())
    return format_service(template=f"annotations: {{{', '.join(entries)}}}")


def _format_sidecar(sidecar, container=_PORT):
    return format_service(container=f"{container}}}, {{{_IMAGE}, {sidecar}")


def _format_route(traffic):
    return format_manifest("serving.knative.dev/v1", "Route", "model", f"spec: {{traffic: [{traffic}]}}")


def _format_domain_mapping(name, namespace):
    reference = f"{{apiVersion: serving.knative.dev/v1, kind: Service, name: a, namespace: {namespace}}}"
    return format_manifest("serving.knative.dev/v1beta1", "DomainMapping", name, f"spec: {{ref: {reference}}}")


MANIFEST_CASES = [
    (format_service(), None),
    (format_service("timeoutSeconds: 900"), None),
    (format_service("timeoutSeconds: 901"), "timeout-above-maximum"),
    (format_service("timeoutSeconds: 901", kind="Configuration"), "timeout-above-maximum"),
    (format_service("timeoutSeconds: 60, responseStartTimeoutSeconds: 2000"), None),
    (format_service("containerConcurrency: 1000"), None),
    (format_service("containerConcurrency: 1001"), "invalid-concurrency"),
    (format_service("serviceAccountName: Shop"), "invalid-name"),
    (format_service("nodeSelector: {a: b}"), "feature-disabled"),
    (format_service("tolerations: [{operator: Exists}]"), None),
    (format_service(container="ports: [{containerPort: 80}, {containerPort: 81}]"), "multiple-ports"),
    (format_service(container="ports: [{containerPort: 9090}]"), "invalid-port"),
    (format_service(container="ports: [{containerPort: 8112, name: h2c}]"), None),
    (format_service(container="ports: [{containerPort: 53, protocol: UDP}]"), "invalid-port"),
    (format_service(container="name: queue-proxy"), "duplicate-container-name"),
    (format_service(container="env: [{name: PORT, value: '1'}]"), "reserved-variable"),
    (format_service(container="envFrom: [{prefix: A}]"), "invalid-variable-source"),
    (_format_sidecar("env: [{name: PORT, value: '1'}]"), None),
    (_format_sidecar("env: [{name: K_SERVICE, value: a}]"), "reserved-variable"),
    (_format_sidecar("ports: [{containerPort: 81}]"), "multiple-ports"),
    (_format_sidecar("name: b", "name: a"), "missing-port"),
    (_format_sidecar("name: a", f"name: a, {_PORT}"), "duplicate-container-name"),
    (_format_sidecar("readinessProbe: {tcpSocket: {port: 81}}"), None),
    (_format_sidecar("readinessProbe: {tcpSocket: {}}"), "invalid-probe"),
    (format_service(f"initContainers: [{{{_IMAGE}, ports: [{{containerPort: 81}}]}}]", _PORT), None),
    (format_service(container="readinessProbe: {periodSeconds: 1, timeoutSeconds: 5}"), None),
    (format_service(container="readinessProbe: {timeoutSeconds: 5}"), "invalid-probe"),
    (format_service(container="livenessProbe: {timeoutSeconds: 5, httpGet: {port: http}}"), None),
    (format_service(container="livenessProbe: {httpGet: {port: web}}"), "invalid-probe"),
    (format_service(container="livenessProbe: {periodSeconds: 5}"), "invalid-probe"),
    (format_service(container="livenessProbe: {httpGet: {}, tcpSocket: {}}"), "invalid-probe"),
    (format_service(container="startupProbe: {httpGet: {port: web}}"), None),  # Until Serving 1.22.
    (format_service(_VOLUME, _MOUNT), None),
    (format_service(f"{_VOLUME}, initContainers: [{{{_IMAGE}, {_MOUNT.replace('}', ', readOnly: true}')}}}]"), None),
    (format_service(f"{_VOLUME}, initContainers: [{{{_IMAGE}, {_MOUNT}}}]"), "invalid-volume-mount"),
    (format_service(_VOLUME), "unmounted-volume"),
    (format_service(container=_MOUNT), "invalid-volume-mount"),
    (format_service("volumes: [{name: data}]", _MOUNT), "invalid-volume"),
    (format_service(_VOLUME, _MOUNT.replace("/data", "/dev/")), "invalid-volume-mount"),
    (format_service(_VOLUME, _MOUNT.replace("/data", "/dev/shm")), None),
    (format_service(_VOLUME, _MOUNT.replace("/data", "data")), "invalid-volume-mount"),
    (format_service(_CLAIM, _MOUNT), "invalid-volume-mount"),
    (format_service(_CLAIM, _MOUNT.replace("}", ", readOnly: true}")), None),
    (format_service(_CLAIM.replace("true", "false"), _MOUNT), "feature-disabled"),
    (format_service(template="name: model-v2"), None),
    (format_service(template="name: v2"), "invalid-revision-name"),
    (_format_autoscaling(min_scale=3, max_scale=0, window="1m30s", target_burst_capacity=-1, target=0.5), None),
    (_format_autoscaling(minScale=3, maxScale=2), _ANNOTATION),
    (_format_autoscaling(min_scale="one"), _ANNOTATION),
    (_format_autoscaling(initial_scale=0), _ANNOTATION),
    (_format_autoscaling(activation_scale=1), _ANNOTATION),
    (_format_autoscaling(window="5s"), _ANNOTATION),
    (_format_autoscaling(scale_down_delay="60"), _ANNOTATION),
    (_format_autoscaling(scale_down_delay="2h"), _ANNOTATION),
    (_format_autoscaling(metric="cpu"), _ANNOTATION),
    (_format_autoscaling(metric="cpu", **{"class": "hpa.autoscaling.knative.dev"}), None),
    (_format_autoscaling(**{"class": "keda.autoscaling.knative.dev"}), _ANNOTATION),
    (format_service(template="annotations: {serving.knative.dev/progress-deadline: 1500ms}"), _ANNOTATION),
    (format_service(metadata="annotations: {serving.knative.dev/rollout-duration: '380'}"), _ANNOTATION),
    (format_service(spec="traffic: [{percent: 100}, {revisionName: model-a, tag: old}]"), None),
    (format_service(spec="traffic: [{percent: 50}, {revisionName: model-a, percent: 40}]"), "invalid-traffic"),
    (format_service(spec="traffic: [{percent: 100, tag: a}, {tag: a}]"), "invalid-traffic"),
    (format_service(spec="traffic: [{percent: 100, latestRevision: false}]"), "invalid-traffic"),
    (format_service(spec="traffic: [{percent: 100, configurationName: a}]"), "invalid-traffic"),
    (_format_route("{percent: 100, configurationName: a}"), None),
    (_format_route("{percent: 100}"), "invalid-traffic"),
    (_format_domain_mapping("shop.example.com", "default"), None),
    (_format_domain_mapping("shop.example.com", "other"), "cross-namespace-reference"),
    (_format_domain_mapping("shop", "default"), "invalid-name"),
    (format_deployment("replicas: 2", container="resources: {limits: {cpu: 1, memory: 1e9}}"), None),
    (format_deployment("strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 10%}}"), None),
    (format_deployment("replica: 2"), "unknown-field"),
    (format_deployment("nodeSelector: {a: b}"), "unknown-field"),
    (format_deployment(container="nodeSelector: {a: b}"), "unknown-field"),
    (format_deployment("replicas: '2'"), "wrong-type"),
    (format_deployment(container="args: [--port, 80]"), "wrong-type"),
    (format_deployment(container="env: [{name: A, value: 1}]"), "wrong-type"),
    (format_deployment(container="resources: {limits: {memory: 512MB}}"), "invalid-quantity"),
    (format_deployment(api_version="extensions/v1beta1"), "wrong-api-version"),
    (format_deployment(api_version="app/v1"), "wrong-api-version"),
    (format_deployment(kind="Deploymnet"), "unknown-kind"),
    (format_manifest("batch/v1beta1", "CronJob", "a"), "wrong-api-version"),
    (format_manifest("policy/v1beta1", "PodSecurityPolicy", "a"), "removed-kind"),
    (format_manifest("v1", "Configmap", "a"), "unknown-kind"),
    (format_manifest("v1", "ConfigMap", "a", "data: {a/b: c}"), "invalid-data-key"),
]
SIZE_CASES = [
    (format_manifest("v1", "ConfigMap", "a", f"data: {{key: {'x' * (1 << 20)}}}"), None),
    (format_manifest("v1", "ConfigMap", "a", f"data: {{key: {'x' * (1 << 20)}, other: x}}"), "object-too-large"),
    (format_manifest("v1", "ConfigMap", "a", f"binaryData: {{key: {'eHh4' * 349_525}}}"), None),
    (format_manifest("v1", "ConfigMap", "a", f"binaryData: {{key: {'eHh4' * 349_526}}}"), "object-too-large"),
    (format_manifest("v1", "ConfigMap", "a", "", f"annotations: {{a: {'x' * (256 << 10)}}}"), "object-too-large"),
]
# The name of a ConfigMap, the entries that are added to `SERVING_CONFIG`, and whether Serving accepts the result.
CONFIG_CASES = [
    ("defaults", {"revision-timeout-seconds": "900"}, True),
    ("defaults", {"revision-timeout-seconds": "901"}, False),
    ("defaults", {"max-revision-timeout-seconds": "200"}, False),
    ("defaults", {"max-revision-timeout-seconds": "30m"}, False),
    ("defaults", {"revision-response-start-timeout-seconds": "301"}, False),
    ("defaults", {"revision-memory-limit": "1GB"}, False),
    ("autoscaler", {"enable-scale-to-zero": "False", "min-scale": "5", "target-burst-capacity": "-1"}, True),
    ("autoscaler", {"enable-scale-to-zero": "no"}, False),
    ("autoscaler", {"stable-window": "60"}, False),
    ("autoscaler", {"scale-to-zero-grace-period": "0s"}, False),
    ("autoscaler", {"initial-scale": "0"}, False),
    ("autoscaler", {"initial-scale": "0", "allow-zero-initial-scale": "true"}, True),
    ("autoscaler", {"max-scale-limit": "10"}, False),
    ("autoscaler", {"max-scale-limit": "10", "max-scale": "10"}, True),
    ("gc", {"max-non-active-revisions": "5"}, False),
    ("gc", {"max-non-active-revisions": "0"}, False),
    ("gc", {"max-non-active-revisions": "disabled", "min-non-active-revisions": "2000"}, True),
    ("deployment", {"progress-deadline": "1h"}, True),
    ("deployment", {"progress-deadline": "600"}, False),
    ("network", {"http-protocol": "Redirected", "rollout-duration": "380"}, True),
    ("network", {"system-internal-tls": "true"}, False),
]
_NAMED = "name: model-a"
_TRAFFIC = "traffic: [{percent: 100, tag: a}]"
_FULL_POD = f"{_VOLUME}, initContainers: [{{{_IMAGE}}}]"
_FULL_CONTAINERS = (
    f"{_PORT}, {_MOUNT}, readinessProbe: {{periodSeconds: 2}}, livenessProbe: {{grpc: {{port: 8080}}}}}},"
    f" {{{_IMAGE}, readinessProbe: {{tcpSocket: {{port: 81}}}}"
)
# The old manifest, the new manifest, and the code after both have been rendered.
TRANSITION_CASES = [
    (format_service(template=_NAMED), new_text, code)
    for new_text, code in (
        (format_service(container="args: [a]", template=_NAMED), "reused-revision-name"),
        (format_service(template=f"{_NAMED}, labels: {{a: b}}"), "reused-revision-name"),
        (format_service(container="args: [a]", template="name: model-b"), None),
        (format_service(container="args: [a]"), None),
        (format_service(template=_NAMED, spec=_TRAFFIC), None),
    )
] + [
    (
        format_service(_FULL_POD, _FULL_CONTAINERS, template="name: model-c"),
        format_service(_FULL_POD, _FULL_CONTAINERS, template="name: model-c", spec=_TRAFFIC),
        None,
    )
]
