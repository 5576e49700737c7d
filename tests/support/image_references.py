"""A Hypothesis strategy for valid image references."""

from hypothesis import strategies as st

from sealift.oci import Reference

DIGEST = "sha256:" + "ab" * 32

references = st.builds(
    Reference,
    st.sampled_from(["gcr.io", "quay.io", "localhost", "mirror:5000", "[fd00::1]:5000"]),
    st.lists(st.sampled_from(["a", "b", "a-b", "a.b", "0__c", "x" * 70]), min_size=1, max_size=3).map("/".join),
    st.sampled_from([None, "1", "_V1.0-rc", "5000"]),
    st.sampled_from([None, DIGEST]),
)
