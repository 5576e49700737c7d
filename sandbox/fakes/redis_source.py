"""A fake of the controller of Eventing's RedisStreamSource."""

from sandbox.fakes.controller import FakeController
from sandbox.objects import (
    PODS,
    SERVICE_ACCOUNTS,
    STATEFUL_SETS,
    Kind,
    KubernetesObject,
    build_condition,
    get_object_key,
)

_ADAPTER_IMAGE_VARIABLE = "STREAMSOURCE_RA_IMAGE"


class FakeRedisSourceController(FakeController):
    """Creates each source's ServiceAccount, named with the source's UID, and its adapter. It resolves no sink."""

    kinds = (Kind("sources.knative.dev/v1alpha1", "RedisStreamSource", "redisstreamsources"),)
    dependency_kinds = (PODS, STATEFUL_SETS)

    def prepare_iteration(self) -> bool:
        for pod in self.cache.list_ready_pods("eventing-redis/"):
            for variable in pod["spec"]["containers"][0].get("env", []):
                if variable["name"] == _ADAPTER_IMAGE_VARIABLE:
                    self._adapter_image = variable["value"]
                    return True
        return False

    def reconcile(self, kind: Kind, source: KubernetesObject) -> None:
        namespace, name = get_object_key(source)
        uid = source["metadata"]["uid"]
        owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": True}
        metadata = {"namespace": namespace, "ownerReferences": [owner]}
        service_account_name = f"redistreamsource-{name}-{uid}"
        adapter_name = f"redissource-{name}-1234"
        adapter = self.cache.get_object(STATEFUL_SETS, namespace, adapter_name)
        if not adapter:
            self.cache.apply_object(SERVICE_ACCOUNTS, {"metadata": metadata | {"name": service_account_name}})
            labels = {"eventing.knative.dev/sourceName": name}
            containers = [{"name": "receive-adapter", "image": self._adapter_image}]
            pod_spec = {"serviceAccountName": service_account_name, "containers": containers}
            spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec}}
            manifest = {"metadata": metadata | {"name": adapter_name}, "spec": spec}
            adapter = self.cache.apply_object(STATEFUL_SETS, manifest)
        is_ready = True if adapter["status"].get("readyReplicas") else None
        status = {
            "conditions": [build_condition(source, "Ready", is_ready, "StatefulSetUnavailable")],
            "observedGeneration": source["metadata"]["generation"],
        }
        self.cache.set_status(kind, source, status)
