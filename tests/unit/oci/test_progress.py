"""The text of progress reports."""

from sealift.oci import Progress


def test_progress_shows_bytes_rate_and_remaining_time():
    assert str(Progress(500_000_000, 2_000_000_000, 10e6)) == "500.0 MB of 2.0 GB, 10.0 MB/s, 2 min 30 s left"
