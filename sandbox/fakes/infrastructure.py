"""Fakes of the controllers that a cloud provider adds to a cluster."""

from sandbox.fakes.controller import FakeController
from sandbox.objects import (
    DEPLOYMENTS,
    NAMESPACES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    PODS,
    SERVICES,
    STATEFUL_SETS,
    Kind,
    KubernetesObject,
    get_object_key,
    is_terminating,
    select_fields,
)


class FakeLoadBalancerController(FakeController):
    """Assigns each LoadBalancer Service a loopback address, on which nothing listens."""

    kinds = (SERVICES,)

    def reconcile(self, kind: Kind, service: KubernetesObject) -> None:
        if service["spec"]["type"] == "LoadBalancer" and not is_terminating(service):
            address = service["spec"]["clusterIP"].replace("127.96.", "127.97.")
            self.cache.set_status(kind, service, {"loadBalancer": {"ingress": [{"ip": address, "ipMode": "VIP"}]}})


class FakeVolumeProvisioner(FakeController):
    """Creates a PersistentVolume, which has no storage, for each unbound claim."""

    kinds = (PERSISTENT_VOLUME_CLAIMS,)

    def reconcile(self, kind: Kind, claim: KubernetesObject) -> None:
        if "volumeName" in claim["spec"]:
            return
        namespace, name = get_object_key(claim)
        claim_uid = claim["metadata"]["uid"]
        volume_spec = select_fields(claim["spec"], "accessModes", "storageClassName", "volumeMode") | {
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": {"namespace": namespace, "name": name, "uid": claim_uid},
            "hostPath": {"path": "/nonexistent"},
        }
        self.cache.apply_object(PERSISTENT_VOLUMES, {"metadata": {"name": f"pvc-{claim_uid}"}, "spec": volume_spec})


class FakeNamespaceCleaner(FakeController):
    """Deletes the pods of a terminating namespace immediately. The real controller waits for their grace period."""

    kinds = (NAMESPACES,)

    def reconcile(self, kind: Kind, namespace: KubernetesObject) -> None:
        if is_terminating(namespace):
            for workload_kind in (DEPLOYMENTS, STATEFUL_SETS, PODS):
                self.cache.delete_object(workload_kind, namespace["metadata"]["name"])
