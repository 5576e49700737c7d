"""The names of images in the private registry."""

import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from sealift.mirror.naming import Mirror
from sealift.oci import Reference
from tests.support.image_references import DIGEST, references


def test_destination_keeps_path_tag_and_digest():
    source = Reference.parse(f"gcr.io/a/b:1@{DIGEST}")
    assert str(Mirror("m:5000/k").get_destination(source)) == f"m:5000/k/a/b:1@{DIGEST}"
    assert Mirror("m.test").get_destination(source).name == "m.test/a/b"


def test_same_path_in_two_registries_is_a_collision():
    sources = map(Reference.parse, ["gcr.io/a:1", "gcr.io/a:2", "gcr.io/b", "quay.io/b"])
    (finding,) = Mirror("m.test").find_collisions(sources)
    assert finding.code == "mirror-name-collision"
    assert finding.location == "m.test/b"


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(references))
def test_flattened_names_are_valid_and_distinct_with_one_segment(sources):
    mirror = Mirror("m.test/k", flatten=True)
    assert mirror.find_collisions(sources) == []
    for destination in map(mirror.get_destination, sources):
        assert Reference.parse(str(destination)) == destination
        assert destination.repository.count("/") == 1


def test_importing_names_and_pins_loads_no_http_client():
    code = "import sys, sealift.mirror.naming; from sealift.oci import Pin; print('urllib3' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout == "False\n"
