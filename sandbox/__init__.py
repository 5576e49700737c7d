"""A registry, a Kubernetes control plane and fake upstream servers on loopback, for `make up` and the tests."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
# Real releases, as test data. Not every machine has this directory.
UPSTREAM_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "upstream"
