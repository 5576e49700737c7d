"""`python -m tests.compatibility.freeze NAME` stores the current release's formats in tests/formats/NAME.

Run it when a format changes, and never edit the directories of earlier releases. The real Pulumi engine, API server and
registry produce the state. The Knative release and its operator are fakes, so that no third-party file is stored.
"""

import gzip
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from sandbox import REPOSITORY_ROOT
from sandbox.cluster import Cluster
from sandbox.fakes.controller import FakeController
from sandbox.objects import DEPLOYMENTS, Kind, build_condition
from sandbox.project import Project
from sandbox.registry import Registry
from sandbox.upstream.images import build_tar_archive
from sandbox.upstream.server import FakeUpstream

PASSPHRASE = "these fixtures hold no real secret"  # Encrypts the stored states, so it must never change.
IMAGE_PREFIX = "gcr.io/knative-releases/knative.dev"
OPERATOR_KINDS = (
    Kind("operator.knative.dev/v1beta1", "KnativeServing", "knativeservings"),
    Kind("operator.knative.dev/v1beta1", "KnativeEventing", "knativeeventings"),
)
WORKLOADS = """\
apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata: {name: web, namespace: demo}
spec: {applicationImage: "quay.io/example/web:1", manageTLS: false}
---
apiVersion: v1
kind: Secret
metadata: {name: database, namespace: demo}
stringData: {url: "postgres://web:${sealift:secrets.password}@db/web"}
"""


def build_deployment(name, image, **pod_fields):
    pod_spec = {**pod_fields, "containers": [{"name": name, "image": image}]}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def build_crd(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1beta1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": kind.name, "plural": kind.plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.crd_name},
        "spec": {"group": "operator.knative.dev", "scope": "Namespaced", "names": names, "versions": [version]},
    }


def build_operator_chart():
    """Return the archive of a minimal fake of the operator's Helm chart."""
    image = "{{ .Values.knative_operator.knative_operator.image }}:{{ .Values.knative_operator.knative_operator.tag }}"
    deployments = [
        build_deployment(name, image, serviceAccountName="default") for name in ("knative-operator", "operator-webhook")
    ]
    operator_values = {"image": f"{IMAGE_PREFIX}/operator/cmd/operator", "tag": "v1.18.0"}
    documents_by_path = {
        "Chart.yaml": [{"apiVersion": "v2", "name": "knative-operator", "version": "1.18.0"}],
        "values.yaml": [{"knative_operator": {"knative_operator": operator_values}}],
        "templates/operator.yaml": [*deployments, *map(build_crd, OPERATOR_KINDS)],
    }
    files = {
        f"knative-operator/{path}": yaml.safe_dump_all(documents, width=200).encode()
        for path, documents in documents_by_path.items()
    }
    return gzip.compress(build_tar_archive(files), mtime=0)


def publish_fake_release(fake_upstream):
    """Publish everything that the frozen project locks: the operator, its manifests, RCO and the workload's image."""
    deployment_names_by_directory = {
        "knative-serving/1.18.0": "serving",
        "ingress/1.18/kourier": "kourier",
        "knative-eventing/1.18.0": "events",
    }
    manifests = {
        f"{directory}/all.yaml": yaml.safe_dump(build_deployment(name, f"{IMAGE_PREFIX}/{name}:1"))
        for directory, name in deployment_names_by_directory.items()
    }
    fake_upstream.publish_release("1.18.0", build_operator_chart(), manifests)
    fake_upstream.publish_rco()
    fake_upstream.publish_image("quay.io/example/web:1")


class FakeKnativeOperator(FakeController):
    """Creates one Deployment for each image override, and reports Ready."""

    kinds = OPERATOR_KINDS

    def reconcile(self, kind, resource):
        metadata = resource["metadata"]
        registry = resource["spec"]["registry"]
        owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": metadata["name"], "uid": metadata["uid"]}
        for override_key, image in registry["override"].items():
            deployment_name = override_key.partition("/")[0]
            deployment = build_deployment(deployment_name, image, imagePullSecrets=registry["imagePullSecrets"])
            deployment["metadata"] |= {"namespace": metadata["namespace"], "ownerReferences": [owner]}
            self.cache.apply_object(DEPLOYMENTS, deployment)
        status = {
            "observedGeneration": metadata["generation"],
            "version": resource["spec"]["version"],
            "conditions": [build_condition(resource, "Ready", True)],
        }
        self.cache.set_status(kind, resource, status)


def create_frozen_project(working_directory, fake_upstream):
    project = Project(working_directory, fake_upstream)
    (working_directory / "passphrase").write_text(PASSPHRASE)
    shutil.rmtree(project.path / "stacks")
    (project.path / "stacks/dev/workloads").mkdir(parents=True)
    (project.path / "stacks/dev/workloads/web.yaml").write_text(WORKLOADS)
    project.write_contents("dev", {"knative": {"version": "1.18.0", "eventing": {}}})
    return project


def write_signed_bundle(project, output_directory):
    """Write `dev.tar` and the public key `bundles.pub` to `output_directory`, and return the bundle's path."""
    private_key = project.directory / "private.pem"
    public_key = output_directory / "bundles.pub"
    bundle_path = output_directory / "dev.tar"
    subprocess.run(["openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", private_key], check=True)
    subprocess.run(["openssl", "pkey", "-pubout", "-in", private_key, "-out", public_key], check=True)
    project.run_sealift("bundle", "--no-kit", "--sign", private_key, "-o", bundle_path)
    return bundle_path


def freeze_release(working_directory, output_directory):
    """Install a small stack in the sandbox, and store its project, bundle and state in a new `output_directory`."""
    output_directory.mkdir()
    with (
        FakeUpstream(working_directory / "upstream", releases_directory=working_directory / "none") as fake_upstream,
        Registry(working_directory / "registry", auth="token") as registry,
        Cluster(
            working_directory / "cluster", extra_controllers=["tests.compatibility.freeze:FakeKnativeOperator"]
        ) as cluster,
    ):
        cluster.override_program("knative.dev/operator/cmd/operator")
        publish_fake_release(fake_upstream)
        project = create_frozen_project(working_directory, fake_upstream)
        bundle_path = write_signed_bundle(project, output_directory)
        site = {"secrets": {"password": "made-up"}, "pullSecrets": {"namespaces": ["team-a"]}}
        project.configure_stack("dev", cluster, registry, **site)
        project.env["SEALIFT_BUNDLE"] = str(bundle_path)
        project.run_pulumi("up", "--yes", "--skip-preview")
        state = json.loads(project.run_pulumi("stack", "export").stdout)

    for resource in state["deployment"]["resources"]:
        for key in ("sourcePosition", "stackTrace"):  # Both contain paths on this host.
            resource.pop(key, None)
    (output_directory / "state.json").write_text(json.dumps(state, indent=1) + "\n")
    shutil.copytree(project.path, output_directory / "project", ignore=shutil.ignore_patterns(".venv", "__pycache__"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        freeze_release(Path(temporary_directory), REPOSITORY_ROOT / "tests/formats" / sys.argv[1])
