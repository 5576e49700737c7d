"""A fake of the operator of OpenShift Serverless."""

from sandbox.fakes.controller import FakeController
from sandbox.objects import CONFIG_MAPS, DEPLOYMENTS, Kind, KubernetesObject, build_condition

OPERATOR_NAMESPACE = "openshift-serverless"
OPERATOR_NAME = "knative-operator-webhook"
SERVING_VERSION = "1.17"

_NETWORK_DEFAULTS = {"domainTemplate": "{{.Name}}-{{.Namespace}}.{{.Domain}}", "defaultExternalScheme": "https"}


class FakeServerlessOperator(FakeController):
    """Installs a `controller` with the operator's own image, and `config-network` with Serverless's defaults.

    As the real operator does, it ignores `spec.registry`, ships one version, and adds its defaults under `network`,
    which an entry `config-network` hides. It runs no Knative program, and creates no Route.
    """

    kinds = (Kind("operator.knative.dev/v1beta1", "KnativeServing", "knativeservings"),)
    dependency_kinds = (DEPLOYMENTS,)

    def reconcile(self, kind: Kind, serving: KubernetesObject) -> None:
        operator = self.cache.get_object(DEPLOYMENTS, OPERATOR_NAMESPACE, OPERATOR_NAME)
        if not (operator and operator["status"].get("availableReplicas")):
            return
        is_installable = serving["spec"].get("version", SERVING_VERSION) == SERVING_VERSION
        if is_installable:
            self._install_serving(kind, serving, operator["spec"]["template"]["spec"]["containers"])
        status = {
            "conditions": [build_condition(serving, "Ready", is_installable, "Error", "the manifests are unavailable")],
            "observedGeneration": serving["metadata"]["generation"],
            "version": SERVING_VERSION,
        }
        self.cache.set_status(kind, serving, status)

    def _install_serving(self, kind: Kind, serving: KubernetesObject, containers: list[KubernetesObject]) -> None:
        name, namespace, uid = (serving["metadata"][field] for field in ("name", "namespace", "uid"))
        owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid}
        metadata = {"namespace": namespace, "ownerReferences": [owner]}
        config = serving["spec"].get("config", {})
        network = config.get("config-network", _NETWORK_DEFAULTS | config.get("network", {}))
        self.cache.apply_object(CONFIG_MAPS, {"metadata": metadata | {"name": "config-network"}, "data": network})
        labels = {"app": "controller"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
        spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
        self.cache.apply_object(DEPLOYMENTS, {"metadata": metadata | {"name": "controller"}, "spec": spec})
