"""A stack in the sandbox, for the tests of updates after the first install."""

import json
from dataclasses import dataclass, field

from sandbox.cluster import Cluster
from sandbox.objects import is_terminating
from sandbox.project import Project
from sandbox.registry import Registry

PULL_SECRET_NAME = "knative-registry-creds"
APP_IMAGE = "example.com/lifecycle/app:1"


def build_knative_service(name, namespace, image=APP_IMAGE):
    """Return the manifest of a Knative Service with one container."""
    return {
        "apiVersion": "serving.knative.dev/v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"template": {"spec": {"containers": [{"image": image}]}}},
    }


@dataclass
class Installation:
    """The stack `name`, whose contents have the same name. `site` has the defaults for `configure`.

    Its images come directly from the fake upstream, because bundles have their own tests.
    """

    project: Project
    cluster: Cluster
    registry: Registry
    name: str = "prod"
    site: dict = field(default_factory=dict)

    @property
    def serving(self):
        """The live KnativeServing."""
        return self.cluster.get_object("knativeserving", "knative-serving", "knative-serving")

    def write_and_lock(self, contents, *workloads):
        """Replace the contents and their workload manifests, and run `sealift lock`."""
        workloads_directory = self.project.write_contents(self.name, contents) / "workloads"
        workloads_directory.mkdir(exist_ok=True)
        (workloads_directory / "all.yaml").write_text("\n---\n".join(map(json.dumps, workloads)))
        self.project.run_sealift("lock", "-s", self.name)

    def configure(self, **site_overrides):
        """Create and select the stack, or replace its config. See `Project.configure_stack`."""
        site = self.site | site_overrides
        self.project.configure_stack(self.name, self.cluster, self.registry, online=True, **site)

    def set_config(self, path, value):
        """Set `sealift:<path>` in the selected stack."""
        self.project.run_pulumi("config", "set", "--path", f"sealift:{path}", value)

    def run_up(self, *flags):
        """Run `pulumi up`, which must succeed, and return its output."""
        return self.project.run_pulumi("up", "--yes", "--skip-preview", *flags).stdout

    def run_expecting_rejection(self, *arguments):
        """Run pulumi, assert that it fails with no traceback and no write to the cluster, and return its output."""
        audit_position = self.cluster.get_audit_position()
        result = self.project.run_pulumi(*arguments, check=False)
        assert result.returncode != 0, result.stdout
        assert "Traceback" not in result.stdout, result.stdout
        assert self.cluster.list_writes(audit_position) == []
        return result.stdout

    def get_status(self):
        """Return the report of `sealift status --json`, and assert that the exit code agrees with it."""
        result = self.project.run_sealift("status", "-s", self.name, "--json", check=False)
        report = json.loads(result.stdout)
        expected_exit_code = 0 if report["healthy"] else 1
        assert result.returncode == expected_exit_code, result.stdout
        return report

    def list_findings(self):
        """Return each finding of `sealift status` as "location: message"."""
        findings = [*part_findings for part_findings in self.get_status()["parts"].values()]
        return [f"{finding['place']}: {finding['cause']}" for finding in findings]

    def apply_objects(self, *manifests):
        """Apply `manifests` with kubectl, as a client other than sealift."""
        manifest_list = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.cluster.run_kubectl("apply", "-f", "-", stdin=json.dumps(manifest_list))

    def list_active_pods(self):
        """Return the pods in all namespaces that are neither terminating nor completed."""
        pods = self.cluster.get_object("pods")["items"]
        return [pod for pod in pods if not is_terminating(pod) and pod["status"]["phase"] != "Succeeded"]

    def list_running_images(self):
        """Return the set of the container images of the active pods."""
        return {container["image"] for pod in self.list_active_pods() for container in pod["spec"]["containers"]}

    def list_locked_images(self):
        """Return the entries of `sealift images --json`."""
        return json.loads(self.project.run_sealift("images", "-s", self.name, "--json").stdout)

    def get_uid(self, kind, name, namespace=None):
        """Return the UID of a live object."""
        return self.cluster.get_object(kind, name, namespace)["metadata"]["uid"]
