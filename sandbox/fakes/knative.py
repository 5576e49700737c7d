"""Fakes of the Knative controllers that have no real program here. Each acts only while its controller's pod runs."""

from sandbox.fakes.controller import FakeController
from sandbox.objects import (
    DEPLOYMENTS,
    PODS,
    Kind,
    KubernetesObject,
    build_condition,
    get_object_key,
    is_condition_true,
)

_INGRESS_NAMES = ("kourier", "istio", "contour", "gateway-api")
_INGRESS_CONDITION_TYPES = ("LoadBalancerReady", "NetworkConfigured", "Ready")


class FakeAutoscaler(FakeController):
    """Reports the state of each revision's Deployment, and scales it to zero when no route points to it."""

    kinds = (Kind("autoscaling.internal.knative.dev/v1alpha1", "PodAutoscaler", "podautoscalers"),)
    dependency_kinds = (DEPLOYMENTS, PODS)

    def prepare_iteration(self) -> bool:
        return bool(self.cache.list_ready_pods("serving/cmd/autoscaler:"))

    def reconcile(self, kind: Kind, autoscaler: KubernetesObject) -> None:
        namespace, name = get_object_key(autoscaler)
        deployment = self.cache.get_object(DEPLOYMENTS, namespace, autoscaler["spec"]["scaleTargetRef"]["name"])
        if not deployment:
            return
        desired_replicas = deployment["spec"]["replicas"]
        ready_replicas = deployment["status"].get("readyReplicas", 0)
        was_initialized = is_condition_true(autoscaler, "ScaleTargetInitialized")
        is_initialized = was_initialized or ready_replicas > 0 or desired_replicas == 0
        if desired_replicas and was_initialized and autoscaler["spec"].get("reachability") == "Unreachable":
            self.cache.patch_object(DEPLOYMENTS, deployment, {"spec": {"replicas": 0}})

        is_active: bool | None
        if desired_replicas == 0:
            is_active = False
            reason = "NoTraffic"
        else:
            is_active = True if ready_replicas > 0 else None
            reason = "Queued"
        initialized_value = True if is_initialized else None
        status = {
            "conditions": [
                build_condition(autoscaler, "Active", is_active, reason),
                build_condition(autoscaler, "Ready", is_active, reason),
                build_condition(autoscaler, "SKSReady", initialized_value),
                build_condition(autoscaler, "ScaleTargetInitialized", initialized_value),
            ],
            "observedGeneration": autoscaler["metadata"]["generation"],
            "serviceName": name,
            "metricsServiceName": f"{name}-private",
            "desiredScale": desired_replicas,
            "actualScale": ready_replicas,
        }
        self.cache.set_status(kind, autoscaler, status)


class FakeIngressController(FakeController):
    """Marks a Knative Ingress as ready if the controller of its class runs."""

    kinds = (Kind("networking.internal.knative.dev/v1alpha1", "Ingress", "ingresses"),)
    dependency_kinds = (PODS,)

    def prepare_iteration(self) -> bool:
        self._running_ingress_names = {
            name for name in _INGRESS_NAMES if self.cache.list_ready_pods(f"knative.dev/net-{name}/")
        }
        return bool(self._running_ingress_names)

    def reconcile(self, kind: Kind, ingress: KubernetesObject) -> None:
        ingress_class = ingress["metadata"]["annotations"].get("networking.knative.dev/ingress.class", "")
        ingress_name = ingress_class.partition(".")[0]
        if ingress_name not in self._running_ingress_names:
            return
        status = {
            "conditions": [
                build_condition(ingress, condition_type, True) for condition_type in _INGRESS_CONDITION_TYPES
            ],
            "observedGeneration": ingress["metadata"]["generation"],
            "publicLoadBalancer": _build_load_balancer_status(ingress_name),
            "privateLoadBalancer": _build_load_balancer_status(f"{ingress_name}-internal"),
        }
        self.cache.set_status(kind, ingress, status)


def _build_load_balancer_status(service_name: str) -> KubernetesObject:
    return {"ingress": [{"domainInternal": f"{service_name}.knative-serving.svc.cluster.local"}]}


class FakeEventingController(FakeController):
    """Marks Brokers, Triggers and the built-in sources as ready. It starts no adapter and delivers no event."""

    kinds = (
        Kind("eventing.knative.dev/v1", "Broker", "brokers"),
        Kind("eventing.knative.dev/v1", "Trigger", "triggers"),
        Kind("sources.knative.dev/v1", "ApiServerSource", "apiserversources"),
        Kind("sources.knative.dev/v1", "PingSource", "pingsources"),
    )
    dependency_kinds = (PODS,)

    def prepare_iteration(self) -> bool:
        return bool(self.cache.list_ready_pods("eventing/cmd/controller:"))

    def reconcile(self, kind: Kind, resource: KubernetesObject) -> None:
        status = {
            "conditions": [build_condition(resource, "Ready", True)],
            "observedGeneration": resource["metadata"]["generation"],
        }
        self.cache.set_status(kind, resource, status)
