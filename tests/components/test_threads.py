"""A failure cancels the work of its own run, and of no later run in the same process."""

import asyncio

import pulumi
import pytest

from sealift.components.threads import get_cancellation, run_in_thread
from sealift.core.errors import SealiftError
from tests.support.mocked_program import run_mocked_program


def raise_error(message):
    raise SealiftError("step", message, code="test-failure")


def run_failing_program(message):
    with pytest.raises(pulumi.RunError) as error_info:
        run_mocked_program(lambda: run_in_thread(lambda: raise_error(message)))
    return str(error_info.value)


def test_each_run_reports_its_own_error():
    assert run_failing_program("first") == "step: first"
    assert run_failing_program("second") == "step: second"


def test_run_after_a_failed_run_is_not_cancelled():
    def check_not_cancelled():
        assert not get_cancellation().event.is_set()

    run_failing_program("first")
    run_mocked_program(check_not_cancelled)


def test_cancelled_work_raises_the_original_error():
    def wait_for_cancellation():
        assert get_cancellation().event.wait(10)
        raise_error("cancelled")

    async def run_both():
        results = await asyncio.gather(
            run_in_thread(wait_for_cancellation), run_in_thread(lambda: raise_error("original")), return_exceptions=True
        )
        assert [str(result) for result in results] == ["step: original", "step: original"]

    run_mocked_program(run_both)
