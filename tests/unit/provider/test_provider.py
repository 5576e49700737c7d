"""The dynamic providers share their process with those of the user."""

import subprocess
import sys
import traceback

import pytest

from sealift.provider import GuardProvider, ProviderError


def test_finding_is_formatted_without_a_traceback(tmp_path):
    connection = {"context": "dev", "kubeconfig": str(tmp_path / "absent")}
    provider = GuardProvider()
    provider.configure(None)
    with pytest.raises(ProviderError) as error_info:
        provider.delete("sealift", {**connection, "cluster": "uid", "parts": [], "operator": False})
    # Pulumi prints the result of `traceback.format_exc`.
    assert (
        "".join(traceback.format_exception(error_info.value)) == f"sealift.provider.ProviderError: {error_info.value}\n"
    )
    assert not hasattr(sys, "tracebacklimit")


def test_import_loads_neither_pydantic_nor_the_cluster_client():
    script = "import sys, sealift.provider; print(sorted({'pydantic', 'sealift.cluster.client'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
