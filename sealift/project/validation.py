"""Validates the contents and workloads against the CRDs and feature flags of the locked releases."""

from collections.abc import Iterator

from sealift.config.contents import Knative
from sealift.core.errors import Finding
from sealift.core.fields import get_mapping
from sealift.core.versions import parse_version
from sealift.knative.config_validation import validate_knative_contents
from sealift.knative.reservations import list_knative_reservations
from sealift.knative.serving_config import ServingConfig, check_serving_config, extract_serving_config
from sealift.knative.specs import build_eventing_spec, build_serving_spec, resolve_feature_flags
from sealift.kubernetes.crd_validation import find_schema_violations
from sealift.kubernetes.objects import KubernetesObject
from sealift.lockfile.model import Lock
from sealift.lockfile.vendor import KNATIVE_CRDS_FILE, OPERATOR_CRDS_FILE, VendorDirectory, get_vendored_file_name
from sealift.project.contents_files import ContentsFiles
from sealift.rco.manifests import RCO_MANIFEST_FILES, list_rco_reservations
from sealift.workloads.environment import WorkloadEnvironment
from sealift.workloads.group_order import check_group_order
from sealift.workloads.validation import validate_workloads
lazy from sealift.config.site import IngressConfig
lazy from sealift.mirror.private_registry import PrivateRegistry


def create_placeholder_registry() -> PrivateRegistry:
    """Return a registry for checks that need image addresses, although the contents are independent of any site."""
    return PrivateRegistry(url="mirror.invalid")


def validate_contents(files: ContentsFiles, lock: Lock, vendor: VendorDirectory) -> Iterator[Finding]:
    """Yield the findings for the contents and the workloads or, if there are none, for each overlay.

    Raises:
        SealiftError: A vendored file differs from the lock, or a patch has no target.
    """
    for name in vendor.checksums:
        vendor.read_file(name)
    if base_findings := list(_validate_variant(files, lock, vendor)):
        yield from base_findings
        return
    for variant in files.overlay_variants:
        yield from _validate_variant(variant, lock, vendor)


def _validate_variant(files: ContentsFiles, lock: Lock, vendor: VendorDirectory) -> Iterator[Finding]:
    yield from validate_knative(files, lock, vendor)
    yield from validate_workloads(files.documents, build_workload_environment(files, lock, vendor))
    yield from check_group_order(files.groups)


def validate_knative(files: ContentsFiles, lock: Lock, vendor: VendorDirectory) -> Iterator[Finding]:
    """Yield the findings of sealift's Knative rules or, if there are none, those of the operator's CRDs.

    The CRD check finds a misspelt key in a `spec` on the connected host, before a bundle is transferred.
    """
    knative = files.contents.knative
    if not knative:
        return
    if rule_findings := list(validate_knative_contents(files.document, knative)):
        yield from rule_findings
        return
    specs = _build_customized_specs(knative, lock)
    if not specs:
        return
    # A lock from 0.1.0 must still plan, and that release passed on entries that Serving ignores.
    if knative.serving and lock.serving and lock.discovery and "serving" in specs:
        user_names = {name.removeprefix("config-"): name for name in get_mapping(knative.serving.spec, "config")}
        for violation in check_serving_config(extract_serving_config(specs["serving"]), lock.serving.features):
            name, key = violation.path
            path = ("knative", "serving", "spec", "config", user_names.get(str(name), name), key)
            yield violation._replace(path=path).to_finding(files.document)
    for crd in vendor.read_objects(OPERATOR_CRDS_FILE):
        step = crd["spec"]["names"]["kind"].removeprefix("Knative").lower()
        if step not in specs:
            continue
        (storage_version,) = (version for version in crd["spec"]["versions"] if version["storage"])
        for violation in find_schema_violations({"spec": specs[step]}, storage_version["schema"]["openAPIV3Schema"]):
            yield violation.with_prefix("knative", step).to_finding(files.document)


def build_workload_environment(files: ContentsFiles, lock: Lock, vendor: VendorDirectory) -> WorkloadEnvironment:
    """Return the CRDs, feature flags and reserved objects of the platform on which the workloads will run."""
    knative = files.contents.knative
    rco_files = read_rco_files(vendor)
    manifests = [*vendor.read_objects(KNATIVE_CRDS_FILE), *(*objects for objects in rco_files.values())]
    reservations = list_knative_reservations(lock, vendor)
    if files.rco and files.rco.install:
        reservations |= list_rco_reservations(rco_files, files.rco)
    return WorkloadEnvironment(
        contents=files.contents,
        rco=files.rco,
        crds=[manifest for manifest in manifests if manifest["kind"] == "CustomResourceDefinition"],
        features=resolve_feature_flags(knative, lock) if knative and knative.serving else None,
        has_eventing=bool(knative and knative.eventing),
        reservations=reservations,
        serving_config=_resolve_serving_config(knative, lock),
        serving_version=parse_version(lock.serving.version) if lock.serving and lock.serving.version else (),
        lock=lock,
    )


def read_rco_files(vendor: VendorDirectory) -> dict[str, list[KubernetesObject]]:
    """Return the vendored objects of the Runtime Component Operator, by the name of their upstream file."""
    return {name: vendor.read_objects(get_vendored_file_name(name)) for name in RCO_MANIFEST_FILES}


def _build_serving_spec(knative: Knative, lock: Lock) -> KubernetesObject:
    return build_serving_spec(knative, lock, create_placeholder_registry(), None, IngressConfig())


def _resolve_serving_config(knative: Knative | None, lock: Lock) -> ServingConfig | None:
    if not knative or not knative.serving or not lock.serving:
        return None
    return extract_serving_config(_build_serving_spec(knative, lock))


def _build_customized_specs(knative: Knative, lock: Lock) -> dict[str, KubernetesObject]:
    """Return the complete spec of each Knative component for which the contents set `spec`."""
    specs = {}
    if knative.serving and knative.serving.spec:
        specs["serving"] = _build_serving_spec(knative, lock)
    if knative.eventing and knative.eventing.spec:
        specs["eventing"] = build_eventing_spec(knative, lock, create_placeholder_registry(), None)
    return specs
