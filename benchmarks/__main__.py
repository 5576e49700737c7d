"""`python -m benchmarks` runs every benchmark, which is each module of this package that has a `main(arguments)`.

`python -m benchmarks NAME [ARGUMENTS]` runs one. If the first argument is not a module, the arguments go to `mirror`.
"""

import pkgutil
import sys
from importlib import import_module

import benchmarks


def run_benchmarks(arguments: list[str]) -> None:
    """Run the benchmark that `arguments` select, or all if `arguments` is empty."""
    module_names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
    if not arguments:
        for name in module_names:
            if main := getattr(import_module(f"benchmarks.{name}"), "main", None):
                print(f"\n## {name}\n", flush=True)
                main([])
    elif arguments[0] in module_names:
        import_module(f"benchmarks.{arguments[0]}").main(arguments[1:])
    else:
        import_module("benchmarks.mirror").main(arguments)


run_benchmarks(sys.argv[1:])
