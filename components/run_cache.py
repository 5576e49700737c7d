"""State that lasts for one run of a Pulumi program. One process can run many inline programs, even concurrently."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

from pulumi.runtime import get_root_resource
from pulumi.runtime.settings import get_monitor

_CACHE_ATTRIBUTE = "_sealift_run_cache"


def cache_per_run[**ParametersT, ResultT](function: Callable[ParametersT, ResultT]) -> Callable[ParametersT, ResultT]:
    """Like `functools.cache`, but each run of a program has its own results, which are freed with the run.

    Outside a program, nothing is cached. Make the first call of a run on the event loop's thread.
    """

    @wraps(function)
    def get_cached_result(*args: ParametersT.args, **kwargs: ParametersT.kwargs) -> ResultT:
        root_resource = get_root_resource()
        if root_resource is None:
            return function(*args, **kwargs)
        results: dict[Hashable, Any] = vars(root_resource).setdefault(_CACHE_ATTRIBUTE, {})
        # `pulumi.runtime.set_mocks` starts a new run with the same root resource and a new monitor.
        key = (get_monitor(), function, args, frozenset(kwargs.items()))
        if key not in results:
            results[key] = function(*args, **kwargs)
        result: ResultT = results[key]
        return result

    return get_cached_result
