"""The format of `lock.yaml`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealift.core.errors import SealiftError
from sealift.lockfile.model import ImageUse, sort_uses

IMAGE_USES = st.builds(
    ImageUse,
    step=st.sampled_from(["operator", "serving", "workloads"]),
    via=st.sampled_from(["config", "contents", "override"]),
    key=st.from_regex(r"(Service |ServiceAccount )?[aB0/._-]{1,3}", fullmatch=True),
)


def test_lock_in_a_newer_format_is_rejected(fake_project):
    fake_project.write_project().run_lock()
    lock_path = fake_project.root / "stacks/dev/lock.yaml"
    lock_path.write_text(lock_path.read_text().replace("version: 1\n", "version: 2\n", 1))
    with pytest.raises(SealiftError) as caught:
        fake_project.build_plan()
    assert caught.value.code == "lock-format-too-new"


def test_uses_are_sorted_by_step_then_mechanism_then_key():
    expected_uses = [
        ImageUse(step="eventing", via="override", key="z"),
        ImageUse(step="serving", via="config", key="z"),
        ImageUse(step="serving", via="override", key="Z"),
        ImageUse(step="serving", via="override", key="web"),
        ImageUse(step="serving", via="override", key="web-2"),
        ImageUse(step="serving", via="override", key="web/main"),
    ]
    assert sort_uses(reversed(expected_uses)) == expected_uses


@given(st.lists(IMAGE_USES))
def test_order_of_uses_equals_that_of_release_0_1_0(uses):
    """That release sorted by the `repr` of a model with the fields step, via and key."""
    assert sort_uses(uses) == sorted(uses, key=lambda use: f"step={use.step!r}, via={use.via!r}, key={use.key!r})")
