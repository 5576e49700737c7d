"""Fakes of cert-manager's controller, webhook and CA injector. Each acts only while the chart's pod for it runs."""

import base64
import json
import ssl
from http import HTTPStatus

from sandbox.certificates import TlsIdentity, issue_certificate
from sandbox.fakes.cache import ClusterCache
from sandbox.fakes.controller import FakeController
from sandbox.http_server import BackgroundHttpServer, QuietRequestHandler
from sandbox.objects import PODS, SECRETS, Kind, KubernetesObject, build_condition, get_namespace, get_object_key

CERTIFICATES = Kind("cert-manager.io/v1", "Certificate", "certificates")
ISSUERS = Kind("cert-manager.io/v1", "Issuer", "issuers")
CLUSTER_ISSUERS = Kind("cert-manager.io/v1", "ClusterIssuer", "clusterissuers")

_ADMISSION_API_VERSION = "admissionregistration.k8s.io/v1"
_INJECTION_ANNOTATION = "cert-manager.io/inject-ca-from-secret"
_WEBHOOK_HOST = "cert-manager-webhook.cert-manager.svc"


def build_tls_data(identity: TlsIdentity) -> dict[str, str]:
    """Return the `data` of a TLS Secret for `identity`."""
    files = {"tls.crt": identity.certificate_file, "tls.key": identity.key_file}
    return {key: base64.b64encode(path.read_bytes()).decode() for key, path in files.items()}


class FakeCertManager(FakeController):
    """Marks each issuer ready, and gives each Certificate whose issuer exists a Secret with a self-signed key pair."""

    kinds = (CLUSTER_ISSUERS, ISSUERS, CERTIFICATES)
    dependency_kinds = (PODS, SECRETS)

    def prepare_iteration(self) -> bool:
        return bool(self.cache.list_ready_pods("jetstack/cert-manager-controller:"))

    def reconcile(self, kind: Kind, resource: KubernetesObject) -> None:
        is_ready = kind != CERTIFICATES or self._issue_secret(resource)
        condition = build_condition(resource, "Ready", is_ready, "DoesNotExist", "the issuer does not exist")
        condition["observedGeneration"] = resource["metadata"]["generation"]
        self.cache.set_status(kind, resource, {"conditions": [condition]})

    def _issue_secret(self, certificate: KubernetesObject) -> bool:
        namespace = get_namespace(certificate)
        issuer_reference = certificate["spec"]["issuerRef"]
        if issuer_reference.get("kind") == CLUSTER_ISSUERS.name:
            issuer = self.cache.get_object(CLUSTER_ISSUERS, "", issuer_reference["name"])
        else:
            issuer = self.cache.get_object(ISSUERS, namespace, issuer_reference["name"])
        secret_name = certificate["spec"]["secretName"]
        if issuer and not self.cache.get_object(SECRETS, namespace, secret_name):
            identity = issue_certificate(self.cache.cluster_directory / "issued")
            metadata = {"name": secret_name, "namespace": namespace}
            secret = {"metadata": metadata, "type": "kubernetes.io/tls", "data": build_tls_data(identity)}
            self.cache.apply_object(SECRETS, secret)
        return issuer is not None


class FakeCertManagerWebhook(FakeController):
    """Admits every request that reaches the webhook's pod, and injects its CA into the chart's configurations."""

    kinds = (
        Kind(_ADMISSION_API_VERSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
        Kind(_ADMISSION_API_VERSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
    )
    dependency_kinds = (PODS,)

    def __init__(self, cache: ClusterCache) -> None:
        super().__init__(cache)
        authority = issue_certificate(cache.cluster_directory / "cert-manager-ca")
        identity = issue_certificate(cache.cluster_directory / "cert-manager-webhook", authority, [_WEBHOOK_HOST])
        self._ca_bundle = base64.b64encode(authority.certificate_file.read_bytes()).decode()
        ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ssl_context.load_cert_chain(identity.certificate_file, identity.key_file)
        self._server = BackgroundHttpServer(("127.0.0.1", 0), _AdmissionHandler)
        self._server.socket = ssl_context.wrap_socket(self._server.socket, server_side=True)
        self._server.start()

    def prepare_iteration(self) -> bool:
        for pod in self.cache.list_ready_pods("jetstack/cert-manager-webhook:"):
            self.cache.webhook_ports[get_object_key(pod)] = self._server.server_port
        return bool(self.cache.list_ready_pods("jetstack/cert-manager-cainjector:"))

    def reconcile(self, kind: Kind, configuration: KubernetesObject) -> None:
        if _INJECTION_ANNOTATION not in configuration["metadata"].get("annotations", {}):
            return
        webhooks = [
            webhook | {"clientConfig": webhook["clientConfig"] | {"caBundle": self._ca_bundle}}
            for webhook in configuration["webhooks"]
        ]
        if webhooks != configuration["webhooks"]:
            self.cache.patch_object(kind, configuration, {"webhooks": webhooks})


class _AdmissionHandler(QuietRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = {"uid": review.pop("request")["uid"], "allowed": True}
        self.send_reply(HTTPStatus.OK, json.dumps(review | {"response": response}).encode())
