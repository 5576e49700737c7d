"""Stacks that refer to a mirror or a hub, tested on the example fleet."""

import shutil

import pytest
import yaml

from sealift.config.paths import get_site_file_name, list_stack_names
from sealift.core.errors import SealiftError
from sealift.fleet import Contract
from sealift.knative.config_validation import validate_knative_contents
from sealift.lockfile.model import ImageUse, Lock, LockedImage, LockedKnativeComponent
from sealift.oci import Pin
from sealift.plan.builder import build_plan_from_files
from sealift.plan.stack_references import list_stack_references
from sealift.project.lock_request import RequestedImage, build_lock_request, list_requested_images
from sealift.project.stack import Stack
from sealift.review.report import review_project
from tests.support.fake_release import commit_all_files
from tests.support.fleets import EXAMPLE_FLEET_DIRECTORY

EXAMPLE_STACK_NAMES = list_stack_names(EXAMPLE_FLEET_DIRECTORY)
REGISTRY_URL = "registry.example.com/knative"
FAKE_DIGEST = f"sha256:{'a' * 64}"


def write_fake_lock(directory):
    """Lock every image to `FAKE_DIGEST`, without a download."""
    request = build_lock_request(directory)
    operator = RequestedImage(ImageUse(step="operator", via="value", key="operator"), "gcr.io/knative/operator:v1")
    images = [
        LockedImage(pin=Pin(image.source, FAKE_DIGEST, FAKE_DIGEST, (), {}), uses=[image.use])
        for image in [*list_requested_images(directory), operator]
    ]
    supported_versions = ["1.22.1", "1.23.0"]
    lock = Lock(
        request=request,
        serving=LockedKnativeComponent(carried=supported_versions, version="1.23.0" if request.serving else None),
        eventing=LockedKnativeComponent(carried=supported_versions, version="1.23.0" if request.eventing else None),
        images=images,
    )
    (directory.path / "lock.yaml").write_text(lock.to_yaml())


@pytest.fixture
def root(tmp_path):
    """A copy of the example fleet as the project `platform`, with fake locks."""
    shutil.copytree(EXAMPLE_FLEET_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (tmp_path / "Pulumi.yaml").write_text("name: platform\n")
    for directory in Stack.load(tmp_path, "mirror").contents_directories:
        write_fake_lock(directory)
    return tmp_path


def update_site(root, stack_name, **settings):
    site_path = root / get_site_file_name(stack_name)
    config = yaml.safe_load(site_path.read_text())["config"]
    config |= {f"sealift:{key}": value for key, value in settings.items()}
    site_path.write_text(yaml.safe_dump({"config": config}))


def plan_spoke(root):
    return build_plan_from_files(Stack.load(root, "web-1"))


@pytest.mark.parametrize("name", EXAMPLE_STACK_NAMES)
def test_each_example_site_is_valid_and_has_at_most_ten_lines(name):
    stack = Stack.load(EXAMPLE_FLEET_DIRECTORY, name)
    mirrored_names = Stack.load(EXAMPLE_FLEET_DIRECTORY, "mirror").site.mirror_only
    assert len((EXAMPLE_FLEET_DIRECTORY / get_site_file_name(name)).read_text().splitlines()) <= 10
    assert set(list_stack_references(stack)) <= set(EXAMPLE_STACK_NAMES)
    for directory in stack.contents_directories:
        assert list(validate_knative_contents(directory.document, directory.contents.knative)) == []
        assert directory.name in mirrored_names
        if directory.name == "hub":
            assert directory.workloads == []
        else:
            assert directory.workloads


def test_spoke_has_no_operator(root):
    plan = plan_spoke(root)
    assert plan.operator is None
    assert plan.supported_versions == {}
    assert plan.contract.images == [f"{REGISTRY_URL}/knative-samples/helloworld-go@{FAKE_DIGEST}"]


def test_spoke_resource_is_in_the_standard_namespace_of_the_hub(root):
    plan = plan_spoke(root)
    resource = plan.serving.resource
    assert resource["metadata"]["namespace"] == "knative-serving"
    assert resource["metadata"]["name"] == "web-1"
    assert resource not in list(plan.iter_objects())
    assert resource in list(plan.iter_objects(include_hub=True))


@pytest.fixture
def plain_http_mirror(root):
    credentials = {"username": "pusher", "password": {"secure": "x"}}
    update_site(root, "mirror", registry={"url": "plain.test", "plainHttp": True, "flatten": True, **credentials})


@pytest.mark.usefixtures("plain_http_mirror")
def test_stack_inherits_the_mirror_registry_without_its_credentials(root):
    registry = plan_spoke(root).registry
    assert registry.url == "plain.test"
    assert registry.plain_http is True
    assert registry.flatten is True
    assert registry.pull_credentials is None


@pytest.mark.usefixtures("plain_http_mirror")
def test_stack_with_its_own_url_inherits_the_layout_but_not_plain_http(root):
    update_site(root, "web-1", registry={"mirroredBy": "mirror", "url": "replica.test/edge"})
    registry = plan_spoke(root).registry
    assert registry.url == "replica.test/edge"
    assert registry.plain_http is False
    assert registry.flatten is True


def test_review_of_a_spoke_shows_a_change_to_the_mirror_site(root):
    commit_all_files(root)
    update_site(root, "mirror", registry={"url": "moved.test/knative"})
    (review,) = review_project(root, "HEAD", ["web-1"]).stacks
    new_values = [field.new for change in review.changes for field in change.fields]
    assert review.failures == []
    assert f"moved.test/knative/knative-samples/helloworld-go@{FAKE_DIGEST}" in new_values


def test_error_in_the_contents_of_a_referenced_stack_is_ignored(root):
    (root / "stacks/events/workloads/broken.yaml").write_text("{")
    (root / "stacks/hub/contents.yaml").write_text('knative: {version: "1.24.0"}')
    assert plan_spoke(root).hub.knative.operator == "1.23.0"


def test_qualified_reference_within_the_project_is_read_from_files(root):
    update_site(root, "web-1", registry={"mirroredBy": "organization/platform/mirror"})
    assert plan_spoke(root).registry.url == REGISTRY_URL


def test_mirror_in_another_project_requires_the_registry_url(root):
    update_site(root, "web-1", registry={"mirroredBy": "organization/other/mirror"})
    with pytest.raises(SealiftError) as caught:
        plan_spoke(root)
    assert caught.value.code == "mirror-contract-unavailable"
    assert "`url`" in caught.value.findings[0].hint


def test_spoke_is_planned_without_the_contracts_of_another_project(root):
    hub = {"stack": "organization/other/hub", "context": "hub", "clusterProfile": {"name": "web-1"}}
    update_site(root, "web-1", registry={"mirroredBy": "organization/other/mirror", "url": "other.test"}, hub=hub)
    plan = plan_spoke(root)
    assert plan.registry.url == "other.test"
    assert plan.operator is None
    assert plan.serving.is_remote


@pytest.mark.parametrize(
    ("stack_name", "settings", "code", "expected_text"),
    [
        ("web-1", {"registry": {"mirroredBy": "organization/platform/web-1"}}, "stack-self-reference", "stack web-1"),
        ("web-1", {"registry": {"mirroredBy": "miror"}}, "referenced-stack-missing", "mirroredBy: Pulumi.miror.yaml"),
        ("hub", {"registry": {"mirroredBy": "hub"}}, "stack-self-reference", "stack hub"),
        ("hub", {"contents": "web"}, "stack-is-not-hub", "stack hub"),
        (
            "web-1",
            {"hub": {"stack": "mirror", "context": "a", "clusterProfile": {"name": "a"}}},
            "hub-has-no-operator",
            "stack mirror",
        ),
        ("mirror", {"mirrorOnly": ["hub"]}, "images-not-mirrored", "gcr.io/knative-samples/helloworld-go:latest"),
    ],
)
def test_unusable_reference_is_rejected(root, stack_name, settings, code, expected_text):
    update_site(root, stack_name, **settings)
    with pytest.raises(SealiftError) as caught:
        plan_spoke(root)
    (finding,) = caught.value.findings
    assert finding.code == code
    assert expected_text in str(finding)


def test_mirrors_may_form_a_chain(root):
    update_site(root, "web-1", registry={"mirroredBy": "lab"})
    assert plan_spoke(root).registry.url == REGISTRY_URL


def test_cycle_of_mirrors_is_rejected(root):
    update_site(root, "web-1", registry={"mirroredBy": "lab"})
    update_site(root, "lab", registry={"mirroredBy": "web-1"})
    with pytest.raises(SealiftError) as caught:
        plan_spoke(root)
    assert caught.value.code == "mirror-cycle"


def test_contract_round_trips_with_float_numbers_and_unknown_keys(root):
    contract = plan_spoke(root).contract
    output = contract.to_json() | {"version": 1.0, "addedLater": True}
    assert Contract.parse("a", {"sealift": output}) == contract
