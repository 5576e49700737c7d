"""sealift shares a cluster with another team, and preserves every object and field that the team created."""

import json

import pytest

from sandbox.processes import wait_until
from sealift.cluster.field_managers import is_namespace_created_by_sealift
from sealift.cluster.service_accounts import ATTACHED_ANNOTATION
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from sealift.provider import AccountsProvider
from tests.support.installation import APP_IMAGE, PULL_SECRET_NAME, Installation

CONTENTS = {"knative": False, "images": [APP_IMAGE]}
TEAM_SECRET_NAME = "team-pull"
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
TENANT_CRD = create_object(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "tenants.example.com",
    spec={
        "group": "example.com",
        "scope": "Cluster",
        "names": {"kind": "Tenant", "plural": "tenants"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
)


def build_namespace(name, **metadata):
    return merge_mappings(create_object("v1", "Namespace", name), {"metadata": metadata})


def build_config_map(namespace, **data):
    return create_object("v1", "ConfigMap", "settings", namespace, data=data)


def build_tenant(name, namespace=""):
    return create_object("example.com/v1", "Tenant", name, namespace)


def get_pull_secret_names(cluster, namespace):
    service_account = cluster.get_object("serviceaccount", "default", namespace)
    return [entry["name"] for entry in service_account.get("imagePullSecrets", [])]


def set_pull_secret_names(cluster, namespace, names, field_manager="kubectl-patch"):
    patch = json.dumps({"imagePullSecrets": [{"name": name} for name in names]})
    cluster.run_kubectl("patch", "sa", "default", "-n", namespace, "-p", patch, f"--field-manager={field_manager}")


def create_team_namespace(cluster, name):
    cluster.run_kubectl("create", "namespace", name)
    wait_until(
        lambda: cluster.get_object("serviceaccount", namespace=name)["items"], f"the default ServiceAccount in {name}"
    )


def get_namespace_with_managed_fields(cluster, namespace):
    return json.loads(cluster.run_kubectl("get", "namespace", namespace, "--show-managed-fields", "--output=json"))


def get_field_managers(cluster, namespace):
    managed_fields = get_namespace_with_managed_fields(cluster, namespace)["metadata"]["managedFields"]
    return {entry["manager"] for entry in managed_fields}


def create_team_objects(installation):
    """Create two namespaces with labels and pull secrets, and a cluster-scoped custom resource, all with kubectl."""
    cluster = installation.cluster
    for namespace in ("shared", "attached"):
        create_team_namespace(cluster, namespace)
    cluster.run_kubectl("annotate", "namespace", "shared", "contact=team")
    server_side_manifest = json.dumps(build_namespace("shared", labels={"cost-center": "7"}))
    cluster.run_kubectl("apply", "--server-side", "-f", "-", stdin=server_side_manifest)
    installation.apply_objects(build_namespace("shared", labels={POD_SECURITY_LABEL: "baseline"}))
    set_pull_secret_names(cluster, "shared", ["other"])
    set_pull_secret_names(cluster, "attached", [TEAM_SECRET_NAME])
    installation.apply_objects(TENANT_CRD)
    cluster.run_kubectl("wait", "--for=condition=Established", "crd/tenants.example.com")
    installation.apply_objects(build_tenant("unmanaged"))
    for namespace in ("shared", "attached"):
        cluster.run_kubectl("create", "secret", "generic", TEAM_SECRET_NAME, "-n", namespace)


def test_updates_and_destroy_preserve_objects_and_fields_of_other_clients(project, cluster, registry, fake_upstream):
    installation = Installation(project, cluster, registry)
    fake_upstream.publish_image(APP_IMAGE)
    create_team_objects(installation)
    original_metadata = cluster.get_object("namespace", "shared")["metadata"]
    original_managers = get_field_managers(cluster, "shared")

    # The first update applies both existing namespaces, and creates two cluster-scoped objects.
    tenants = [build_tenant("managed"), build_tenant("declared", "ignored")]
    installation.write_and_lock(CONTENTS, build_config_map("shared", version="1"), *tenants)
    installation.configure(pullSecrets={"existing": TEAM_SECRET_NAME, "namespaces": ["shared", "attached"]})
    installation.run_up()
    assert get_pull_secret_names(cluster, "shared") == ["other", TEAM_SECRET_NAME]
    assert "annotations" not in cluster.get_object("namespace", "default")["metadata"]
    assert installation.get_status()["parts"]["Workloads"] == []
    tenant_uids = [installation.get_uid("tenant", name) for name in ("managed", "declared")]

    # Manifests that would overwrite another client's label or objects are rejected.
    installation.write_and_lock(
        CONTENTS,
        build_namespace("shared", labels={POD_SECURITY_LABEL: "privileged"}),
        create_object("v1", "ServiceAccount", "default", "attached"),
        build_tenant("unmanaged"),
    )
    output = installation.run_expecting_rejection("up", "--yes", "--skip-preview")
    assert f'Namespace shared: metadata.labels.{POD_SECURITY_LABEL}: another client set the value "baseline"' in output
    assert "ServiceAccount attached/default: the object exists, and sealift did not create it" in output
    assert "Tenant unmanaged: the object exists, and sealift did not create it" in output

    # A Namespace manifest is added, and an object with another client's label and key changes.
    cluster.run_kubectl("label", "configmap", "settings", "-n", "shared", "backup=daily")
    cluster.run_kubectl("patch", "configmap", "settings", "-n", "shared", "-p", '{"data": {"extra": "kept"}}')
    planned_labels = {"added": "yes", POD_SECURITY_LABEL: "baseline"}
    config_map = build_config_map("shared", version="2")
    installation.write_and_lock(CONTENTS, build_namespace("shared", labels=planned_labels), config_map, *tenants)
    installation.run_up()
    live_labels = cluster.get_object("namespace", "shared")["metadata"]["labels"]
    assert live_labels == original_metadata["labels"] | planned_labels
    live_config_map = cluster.get_object("configmap", "settings", "shared")
    assert live_config_map["data"] == {"version": "2", "extra": "kept"}
    assert live_config_map["metadata"]["labels"] == {"backup": "daily"}

    # The Namespace manifest is removed.
    installation.write_and_lock(CONTENTS, config_map, *tenants)
    installation.run_up("--refresh")
    metadata = cluster.get_object("namespace", "shared")["metadata"]
    assert metadata["labels"] == original_metadata["labels"]
    assert metadata["annotations"].items() >= original_metadata["annotations"].items()
    assert get_field_managers(cluster, "shared") == original_managers | {"sealift"}
    assert [installation.get_uid("tenant", name) for name in ("managed", "declared")] == tenant_uids

    project.run_pulumi("destroy", "--yes", "--skip-preview")
    assert get_pull_secret_names(cluster, "shared") == ["other"]
    assert get_pull_secret_names(cluster, "attached") == [TEAM_SECRET_NAME]
    assert [tenant["metadata"]["name"] for tenant in cluster.get_object("tenants")["items"]] == ["unmanaged"]


def test_removing_default_service_account_manifest_removes_only_its_fields(
    create_project, start_cluster, registry, fake_upstream
):
    cluster = start_cluster()
    installation = Installation(create_project(), cluster, registry)
    fake_upstream.publish_image(APP_IMAGE)
    installation.write_and_lock(CONTENTS)
    installation.configure(pullSecrets={"namespaces": ["created"]})
    installation.run_up()
    original_uid = installation.get_uid("serviceaccount", "default", "created")

    manifest = create_object("v1", "ServiceAccount", "default", "created", imagePullSecrets=[{"name": "planned"}])
    installation.write_and_lock(CONTENTS, build_namespace("created", labels={"tier": "gold"}), manifest)
    installation.run_up()
    assert get_pull_secret_names(cluster, "created") == ["planned", PULL_SECRET_NAME]
    assert is_namespace_created_by_sealift(get_namespace_with_managed_fields(cluster, "created"))

    cluster.run_kubectl("annotate", "serviceaccount", "default", "-n", "created", "role=reader")
    installation.write_and_lock(CONTENTS)
    installation.run_up()
    metadata = cluster.get_object("serviceaccount", "default", "created")["metadata"]
    assert metadata["uid"] == original_uid
    assert metadata["annotations"] == {"role": "reader", ATTACHED_ANNOTATION: PULL_SECRET_NAME}
    assert get_pull_secret_names(cluster, "created") == [PULL_SECRET_NAME]


@pytest.mark.parametrize(
    ("namespace", "secret_name", "field_manager", "expected_secret_names"),
    [
        ("attached-by-sealift", TEAM_SECRET_NAME, "sealift", []),
        ("attached-by-team", TEAM_SECRET_NAME, "kubectl-patch", [TEAM_SECRET_NAME]),
        ("rewritten-by-team", PULL_SECRET_NAME, "kubectl-patch", []),
    ],
)
def test_destroy_of_0_1_0_state_detaches_only_secrets_that_sealift_attached(
    cluster, namespace, secret_name, field_manager, expected_secret_names
):
    create_team_namespace(cluster, namespace)
    secret = create_object("v1", "Secret", PULL_SECRET_NAME, namespace, stringData={"key": "value"})
    cluster.run_kubectl("apply", "--server-side", "--field-manager=sealift", "-f", "-", stdin=json.dumps(secret))
    # The API server starts to track the field managers of a `default` ServiceAccount at its first server-side apply.
    service_account = create_object("v1", "ServiceAccount", "default", namespace, automountServiceAccountToken=False)
    cluster.run_kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(service_account))
    set_pull_secret_names(cluster, namespace, [secret_name], field_manager)

    connection = {"context": cluster.context, "kubeconfig": str(cluster.kubeconfig)}
    stored_properties = {"format": 1, "secret": secret_name, "accounts": [f"{namespace}/default"], **connection}
    AccountsProvider().delete("sealift", stored_properties)
    assert get_pull_secret_names(cluster, namespace) == expected_secret_names
