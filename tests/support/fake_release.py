"""A small fake release of the Knative Operator, served from memory, and a project that locks against it."""

import gzip
import subprocess
from pathlib import Path

import yaml

from sealift import oci
from sealift.core.errors import SealiftError
from sealift.plan.builder import build_plan_from_files
from sealift.project import lock_resolver, operator_version, release_resolver
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.stack import Stack
from tests.support.images import (
    build_image,
    build_layer,
    build_tar,
    compute_sha256,
    create_random_image,
    create_random_index,
    write_layout,
)

CHART_REPOSITORY_URL = "https://knative.github.io/operator"
SUPPORTED_MINOR_VERSIONS = ("1.16", "1.17", "1.18")
SITE = {
    "registry": {"url": "mirror.test/k", "username": "puller", "password": {"secure": "v1:c2VhbGVk"}},
    "cluster": {"context": "dev"},
}


def build_pod_owner(kind, name, containers, **metadata):
    """Return a manifest of `kind` with a pod template that has `containers`."""
    spec = {"template": {"spec": {"containers": containers}}}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def build_config_map(name, data):
    """Return a ConfigMap without a namespace."""
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def build_knative_service(name, image="apps.test/hello:1", namespace="team-a", **container_fields):
    """Return a Knative Service with one container."""
    spec = {"template": {"spec": {"containers": [{"image": image, **container_fields}]}}}
    return {
        "apiVersion": "serving.knative.dev/v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


class FakeReleaseProject:
    """A project under `directory`, and fakes for everything that `sealift lock` downloads.

    Attributes:
        directory: The parent of the project, for files outside it.
        root: The project's root.
        images: The published images, by name.
        files: The published files, by URL.
        online: Set it to False to make every download fail.
    """

    def __init__(self, directory, monkeypatch, extra_serving_objects=()):
        self.directory = directory
        self.root = directory / "project"
        self.images = {"apps.test/hello:1": create_random_index("hello")}
        self.files = {}
        self.online = True
        self._publish_operator_image(extra_serving_objects)
        self._publish_chart()
        monkeypatch.setattr(operator_version, "DEFAULT_OPERATOR_VERSION", "1.18.0")  # The only published release.
        monkeypatch.setattr(release_resolver, "download_bytes", self._download_bytes)
        monkeypatch.setattr(lock_resolver, "open_image_sources", self._open_image_sources)

    def add_image(self, name):
        """Publish a random image as `name`, and return the name."""
        self.images[name] = create_random_image(name)
        return name

    def write_project(self, contents=None, workloads=(), site=None, name="dev"):
        """Write the contents, workloads and config of the stack `name`. `site` overrides keys of `SITE`."""
        contents_path = self.root / "stacks" / name
        (contents_path / "workloads").mkdir(parents=True, exist_ok=True)
        (contents_path / "contents.yaml").write_text(yaml.safe_dump(contents or {}))
        (contents_path / "workloads/all.yaml").write_text(yaml.safe_dump_all(workloads))
        settings = SITE | (site or {})
        config = {f"sealift:{key}": value for key, value in settings.items()}
        (self.root / f"Pulumi.{name}.yaml").write_text(yaml.safe_dump({"config": config}))
        return self

    def run_lock(self, name="dev", **options):
        """Lock the contents `name`, and return the lock."""
        return lock_resolver.resolve_and_write_lock(ContentsDirectory.load(self.root, name), **options)

    def build_plan(self, name="dev"):
        """Return the plan of the stack `name`, from its files."""
        return build_plan_from_files(Stack.load(self.root, name))

    def _publish_operator_image(self, extra_serving_objects):
        files = {}
        for minor in SUPPORTED_MINOR_VERSIONS:
            kourier = build_pod_owner("Deployment", "kourier", [self._build_container("kourier/controller", minor)])
            manifests = {
                f"knative-serving/{minor}.0/core.yaml": [*self._build_serving_objects(minor), *extra_serving_objects],
                f"ingress/{minor}/kourier/kourier.yaml": [kourier],
                f"knative-eventing/{minor}.0/core.yaml": self._build_eventing_objects(minor),
            }
            for path, objects in manifests.items():
                files[f"/var/run/ko/{path}"] = yaml.safe_dump_all(objects).encode()
        self.images["up.test/operator:v1.18.0"] = build_image([build_layer(files)])

    def _publish_chart(self):
        values = {"knative_operator": {"knative_operator": {"image": "up.test/operator", "tag": "v1.18.0"}}}
        chart_files = {
            "knative-operator/values.yaml": yaml.safe_dump(values).encode(),
            "knative-operator/templates/operator.yaml": b"      serviceAccountName: a\n",
        }
        archive = gzip.compress(build_tar(chart_files))
        entry = {"version": "v1.18.0", "urls": ["chart.tgz"], "digest": compute_sha256(archive).removeprefix("sha256:")}
        index = {"entries": {"knative-operator": [entry]}}
        self.files[f"{CHART_REPOSITORY_URL}/chart.tgz"] = archive
        self.files[f"{CHART_REPOSITORY_URL}/index.yaml"] = yaml.safe_dump(index).encode()

    def _add_release_image(self, repository, minor):
        return self.add_image(f"up.test/{repository}:v{minor}")

    def _build_container(self, repository, minor, **fields):
        """Return a container that is named after the last segment of `repository`, and publish its image."""
        return {"name": repository.rpartition("/")[2], "image": self._add_release_image(repository, minor), **fields}

    def _build_serving_objects(self, minor):
        queue_image = self._add_release_image("serving/queue", minor)
        return [
            build_pod_owner("Deployment", "controller", [self._build_container("serving/controller", minor)]),
            build_pod_owner("Job", None, [self._build_container("migrate", minor)], generateName="migrate-serving-"),
            build_config_map(
                "config-deployment", {"queue-sidecar-image": queue_image, "_example": "docs.test/fluentd:1"}
            ),
            build_config_map("config-features", {"_example": 'multi-container: "enabled"'}),
            {
                "apiVersion": "caching/v1",
                "kind": "Image",
                "metadata": {"name": "queue-proxy"},
                "spec": {"image": queue_image},
            },
        ]

    def _build_eventing_objects(self, minor):
        variables = [
            {"name": "RA_IMAGE", "value": self._add_release_image("eventing/adapter", minor)},
            {"name": "TIMER_IMAGE", "valueFrom": {"configMapKeyRef": {"name": "integrations", "key": "timer"}}},
        ]
        controller = self._build_container("eventing/controller", minor, env=variables)
        return [
            build_pod_owner("Deployment", "eventing-controller", [controller]),
            build_config_map("integrations", {"timer": self._add_release_image("eventing/timer", minor)}),
        ]

    def _download_bytes(self, url):
        if not self.online or url not in self.files:
            raise SealiftError(url, "the fake server is offline or has no such file", code="fake-download-failed")
        return self.files[url]

    def _open_image_sources(self, _contents_directory):
        if not self.online:
            return oci.ImageSourceRouter()
        write_layout(self.directory / "images.tar", self.images)
        return oci.open_archive(self.directory / "images.tar")


def commit_all_files(root: Path):
    """Commit every file under `root`, which becomes a git repository if it is not one."""
    config = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "-A"], [*config, "commit", "-qm", "state", "--allow-empty"]):
        subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True)
