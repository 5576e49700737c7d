"""Installs or builds the real programs on first use, and keeps them in the user's cache directory.

The directory of a tool is named after its recipe's name and fingerprint. A change to either causes a rebuild.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

lazy import rattler

PULUMI_VERSION = "3.281.0"
PROVIDER_VERSION = "4.25.0"
CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sealift-sandbox"
_GO_MODULES_DIRECTORY = Path(__file__).parent / "go"
_COMPLETE_MARKER_NAME = ".complete"


@dataclass(frozen=True)
class CondaRecipe:
    """Installs a package from conda-forge."""

    name: str
    version: str
    estimated_seconds: int = 10

    def compute_fingerprint(self) -> bytes:
        """Return the inputs that determine the result of `install`."""
        return self.version.encode()

    def install(self, output_directory: Path) -> None:
        """Install the package and its dependencies, with `output_directory` as the prefix."""
        asyncio.run(self._solve_and_install(output_directory))

    async def _solve_and_install(self, output_directory: Path) -> None:
        conda_cache = CACHE_DIRECTORY / "conda"
        records = await rattler.solve(
            ["conda-forge"],
            [f"{self.name} {self.version}"],
            gateway=rattler.Gateway(cache_dir=conda_cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, output_directory, cache_dir=conda_cache / "packages", show_progress=False)


@dataclass(frozen=True)
class GoRecipe:
    """Builds the Go module in `go/<name>`.

    Attributes:
        program: The file name for the module's main package. If empty, the module's `tool` packages are built.
        ldflags: Additional linker flags.
        data: The path of a required module, followed by those of its directories to copy into `module/`.
    """

    name: str
    estimated_seconds: int
    program: str = ""
    ldflags: str = ""
    data: tuple[str, ...] = ()

    def compute_fingerprint(self) -> bytes:
        """Return the inputs that determine the result of `install`."""
        source_files = sorted((_GO_MODULES_DIRECTORY / self.name).iterdir())
        sources = b"".join(source_file.read_bytes() for source_file in source_files)
        return sources + repr((self.program, self.ldflags, self.data)).encode()

    def install(self, output_directory: Path) -> None:
        """Build the programs into `output_directory/bin`, and copy `data`. Exit if Go is not installed."""
        if not shutil.which("go"):
            raise SystemExit(f"sandbox: building {self.name} needs Go 1.27 or later, from https://go.dev/dl/")
        package = "." if self.program else "tool"
        flags = ["-buildvcs=false", "-gcflags=all=-dwarf=false", f"-ldflags=-s -w {self.ldflags}"]
        self._run_go("build", *flags, "-o", f"{output_directory}/bin/{self.program}", package)
        if self.data:
            self._copy_module_data(output_directory / "module")

    def _copy_module_data(self, output_directory: Path) -> None:
        module_path, *data_directories = self.data
        module_directory = Path(self._run_go("list", "-m", "-f", "{{.Dir}}", module_path).strip())
        # Not `copytree`, which would also copy the read-only permissions of Go's module cache.
        for source_path in [*(module_directory / name).rglob("*") for name in data_directories]:
            if source_path.is_file():
                target_path = output_directory / source_path.relative_to(module_directory)
                target_path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source_path, target_path)

    def _run_go(self, *arguments: str) -> str:
        env = os.environ | {"CGO_ENABLED": "0", "GOWORK": "off"}
        module_directory = _GO_MODULES_DIRECTORY / self.name
        result = subprocess.run(["go", *arguments], cwd=module_directory, env=env, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"go {arguments[0]} failed for {self.name}:\n{result.stderr[-3000:]}")
        return result.stdout


type Recipe = CondaRecipe | GoRecipe

_KUBERNETES_RECIPE = CondaRecipe("kubernetes-server", "1.34.*", 20)
_POSTGRES_RECIPE = CondaRecipe("postgresql", "18.*", 20)
_SERVING_RECIPE = GoRecipe("serving", 60)
_PULUMI_VERSION_FLAG = f"-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v{PULUMI_VERSION}"

_RECIPES_BY_TOOL: dict[str, Recipe] = {
    "etcd": CondaRecipe("etcd", "3.*"),
    "kube-apiserver": _KUBERNETES_RECIPE,
    "kube-controller-manager": _KUBERNETES_RECIPE,
    "kube-scheduler": _KUBERNETES_RECIPE,
    "kubectl": CondaRecipe("kubernetes-client", "1.34.*"),
    "helm": CondaRecipe("kubernetes-helm", "3.*"),
    "crane": CondaRecipe("crane", "0.*"),
    "skopeo": CondaRecipe("skopeo", "1.*", 20),
    "cosign": CondaRecipe("cosign", "3.*"),
    "jq": CondaRecipe("jq", "1.*"),
    "postgres": _POSTGRES_RECIPE,
    "initdb": _POSTGRES_RECIPE,
    "pulumi-language-python": CondaRecipe("pulumi-sdk-python", "3.125.*"),
    "registry": GoRecipe("registry", 60, program="registry"),
    "zot": GoRecipe("zot", 420),  # Without build tags, zot has no extensions. Only `make stress` uses it, and Gitea.
    "gitea": CondaRecipe("gitea", "1.25.*", 30),
    "pulumi": GoRecipe("pulumi", 240, ldflags=_PULUMI_VERSION_FLAG),
    "pulumi-resource-kubernetes": GoRecipe("provider", 420, program="pulumi-resource-kubernetes"),
    "operator": GoRecipe("operator", 120, data=("knative.dev/operator", "cmd/operator/kodata", "config/charts")),
    "controller": _SERVING_RECIPE,
    "webhook": _SERVING_RECIPE,
}


def install_tools(*tool_names: str) -> None:
    """Install those tools that are not in the cache, and print the progress. Safe to call from several processes."""
    recipes = dict.fromkeys(_RECIPES_BY_TOOL[tool_name] for tool_name in tool_names)
    missing_recipes = [recipe for recipe in recipes if not _is_installed(recipe)]
    if not missing_recipes:
        return
    recipe_names = ", ".join(recipe.name for recipe in missing_recipes)
    total_estimate = _format_duration(sum(recipe.estimated_seconds for recipe in missing_recipes))
    _print_progress(f"setting up {recipe_names}: about {total_estimate} on two cores, once, into {CACHE_DIRECTORY}")
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for recipe_number, recipe in enumerate(missing_recipes, 1):
        label = f"[{recipe_number}/{len(missing_recipes)}] {recipe.name}"
        _print_progress(f"{label} (about {_format_duration(recipe.estimated_seconds)}) ...")
        start_time = time.monotonic()
        _install_recipe(recipe)
        _print_progress(f"{label} took {_format_duration(time.monotonic() - start_time)}")


def get_tool_path(tool_name: str) -> Path:
    """Return the path of the executable `tool_name`. Install it first if it is not in the cache."""
    install_tools(tool_name)
    return _get_install_directory(_RECIPES_BY_TOOL[tool_name]) / "bin" / tool_name


def get_operator_module_path() -> Path:
    """Return the directory with the chart and the manifests of the Knative Operator's Go module."""
    return get_tool_path("operator").parent.parent / "module"


def _get_install_directory(recipe: Recipe) -> Path:
    fingerprint_hash = hashlib.sha256(recipe.compute_fingerprint()).hexdigest()
    return CACHE_DIRECTORY / f"{recipe.name}-{fingerprint_hash[:12]}"


def _is_installed(recipe: Recipe) -> bool:
    return (_get_install_directory(recipe) / _COMPLETE_MARKER_NAME).exists()


def _install_recipe(recipe: Recipe) -> None:
    install_directory = _get_install_directory(recipe)
    with install_directory.with_name(f"{install_directory.name}.lock").open("w") as lock_stream:
        fcntl.flock(lock_stream, fcntl.LOCK_EX)
        if _is_installed(recipe):  # Another process installed it while this one waited for the lock.
            return
        shutil.rmtree(install_directory, ignore_errors=True)  # An interrupted run may have left files.
        recipe.install(install_directory)
        if recipe.name == "pulumi":
            _copy_python_language_host(install_directory / "bin")
        (install_directory / _COMPLETE_MARKER_NAME).touch()


def _copy_python_language_host(bin_directory: Path) -> None:
    """Pulumi prints a warning on every run unless its language host is in its own directory."""
    for host_file in get_tool_path("pulumi-language-python").parent.glob("pulumi-*python*"):
        shutil.copy(host_file, bin_directory)


def _print_progress(message: str) -> None:
    print(f"sandbox: {message}", file=sys.stderr, flush=True)


def _format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
