"""Sample manifests for each workload feature, and helpers that load, validate and render manifests."""

from functools import cache

import pytest

from sandbox import REPOSITORY_ROOT, UPSTREAM_DIRECTORY
from sealift.config import Contents
from sealift.core.yaml_loader import parse_documents
from sealift.rco.manifests import RCO_CRDS_FILE
from sealift.workloads.environment import WorkloadEnvironment
from sealift.workloads.loader import load_workloads
from sealift.workloads.renderer import render_workloads
from sealift.workloads.validation import validate_workloads

SAMPLES_DIRECTORY = REPOSITORY_ROOT / "tests" / "manifests"
SAMPLE_IMAGES = ("quay.io/shop/app:1", "quay.io/shop/tools:1", "nvcr.io/shop/model:1")
LEGACY_RCO = "0.8.2"
CURRENT_RCO = "1.6.2"
INTERNAL_CONTENTS = {"internal": ["harbor.test/", "my-project/"]}


def copy_samples(target_directory, sample_groups, rco_version):
    """Copy the subdirectories `sample_groups`, converting them to `v1beta2` for the legacy operator."""
    target_directory.mkdir(parents=True, exist_ok=True)
    for group in sample_groups:
        for path in (SAMPLES_DIRECTORY / group).iterdir():
            text = path.read_text()
            if rco_version == LEGACY_RCO:
                text = text.replace("rc.app.stacks/v1\n", "rc.app.stacks/v1beta2\n")
                text = text.replace("  manageTLS: false\n", "")
            (target_directory / path.name).write_text(text)


@cache
def read_upstream_objects(relative_path):
    """Return the manifests in a file of an upstream release, or skip the test if the releases are absent."""
    path = UPSTREAM_DIRECTORY / relative_path
    if not path.is_file():
        pytest.skip(f"the real releases are not at {UPSTREAM_DIRECTORY}")
    return [document.data for document in parse_documents(path.read_bytes(), relative_path, strict=False)]


def read_upstream_crds(rco_version):
    """Return the real CRDs of the Runtime Component Operator, Serving and Eventing."""
    return [
        *read_upstream_objects(f"runtime-component-operator/{rco_version}/{RCO_CRDS_FILE}"),
        *read_upstream_objects("knative-operator/1.18.0/kodata/knative-serving/1.18.0/1-serving-crds.yaml"),
        *read_upstream_objects("knative-operator/1.18.0/kodata/knative-eventing/1.18.0/1-eventing-crds.yaml"),
    ]


def build_environment(rco_version=CURRENT_RCO, *, crds=(), features=(), has_eventing=True, contents=(), **rco_settings):
    """Return an environment with the extra keys `contents` of contents.yaml. `features=None` disables Serving."""
    rco_config = {"version": rco_version, **rco_settings}
    parsed_contents = Contents.model_validate({"runtimeComponents": rco_config, **dict(contents)})
    return WorkloadEnvironment(
        contents=parsed_contents,
        rco=parsed_contents.runtime_components,
        crds=list(crds),
        features=None if features is None else dict(features),
        has_eventing=has_eventing,
    )


def load_manifest_text(project_root, text):
    """Write `text` to workloads/app.yaml, and load that directory."""
    directory = project_root / "workloads"
    directory.mkdir(exist_ok=True)
    (directory / "app.yaml").write_text(text)
    return load_workloads(directory, project_root)


def validate_manifest_text(project_root, text, environment=None):
    """Load `text`, and return its findings."""
    return validate_workloads(load_manifest_text(project_root, text), environment or build_environment())


def list_fields_and_codes(findings):
    """Return the field path and the code of each finding."""
    return [(finding.location.partition(": ")[2], finding.code) for finding in findings]


def render_documents(documents, environment=None, *, pull_secret="mirror", secrets=()):
    """Render `documents` for the mirror `mirror.test`."""
    return render_workloads(
        documents,
        environment or build_environment(),
        get_image_address=lambda image: f"mirror.test/{image}",
        pull_secret=pull_secret,
        secrets=dict(secrets),
    )


def render_manifest_text(project_root, text, environment=None):
    """Load and render `text`."""
    return render_documents(load_manifest_text(project_root, text), environment)


def render_single_manifest(project_root, text, environment=None):
    """Load and render `text`, which must produce exactly one object besides its namespace."""
    ((manifest,),) = render_manifest_text(project_root, text, environment).waves
    return manifest


def index_by_name(rendered):
    """Return the objects in the waves of `rendered` by `Kind/name`."""
    manifests = [*wave for wave in rendered.waves]
    return {f"{manifest['kind']}/{manifest['metadata']['name']}": manifest for manifest in manifests}


def list_pull_secret_names(pod_spec_or_account):
    return [entry["name"] for entry in pod_spec_or_account["imagePullSecrets"]]


def get_rco_api_version(rco_version):
    return "rc.app.stacks/v1beta2" if rco_version == LEGACY_RCO else "rc.app.stacks/v1"


def format_manifest(api_version, kind, name, body="", metadata=""):
    """Return a YAML document whose `body` starts on line 5. `metadata` contains flow-style entries."""
    return f"---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}, {metadata}}}\n{body}\n"


def format_runtime_component(spec="", rco_version=CURRENT_RCO, *, name="web", metadata="", image=SAMPLE_IMAGES[0]):
    """Return a RuntimeComponent with the flow-style entries `spec`. In `v1`, `manageTLS` defaults to false."""
    if rco_version != LEGACY_RCO and "manageTLS" not in spec:
        spec = f"manageTLS: false, {spec}"
    body = f"spec: {{applicationImage: '{image}', {spec}}}"
    return format_manifest(get_rco_api_version(rco_version), "RuntimeComponent", name, body, metadata)


def format_knative_service(pod_spec="", container="", *, metadata="", image=SAMPLE_IMAGES[0]):
    """Return a Knative Service with the flow-style entries `pod_spec` and `container`."""
    body = f"spec: {{template: {{spec: {{containers: [{{image: '{image}', {container}}}], {pod_spec}}}}}}}"
    return format_manifest("serving.knative.dev/v1", "Service", "model", body, metadata)
