"""Static discovery of the Python modules that a project's `__main__.py` imports."""

import ast
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from sealift.config.paths import ENTRY_POINT_FILE_NAME
from sealift.core.errors import Finding, SealiftError
from sealift.core.filesystem import reject_dangling_link

_IMPORT_FUNCTIONS = ("import_module", "__import__")
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}


@dataclass(frozen=True, slots=True)
class _Import:
    module: str
    line_number: int
    is_required: bool  # False under `if TYPE_CHECKING`, or in a `try` that handles ImportError.


@dataclass
class ProgramModules:
    """The files of a Pulumi program, and the imports that they leave to the Python environment."""

    files: dict[str, bytes] = field(default_factory=dict)  # By path from the project's root.
    external_imports: dict[str, str] = field(default_factory=dict)  # From top-level module to `file:line`.


def collect_program_modules(root: Path) -> ProgramModules:
    """Return `__main__.py` and each module under `root` that it imports, directly or transitively.

    An imported package contributes all its modules, since it may load them by computed names. No code is executed.
    Raises `SealiftError` for a syntax error, and for an imported module that is a dangling link.
    """
    program = ProgramModules()
    pending_paths = [Path(ENTRY_POINT_FILE_NAME)]
    while pending_paths:
        path = pending_paths.pop()
        name = path.as_posix()
        if name in program.files:
            continue
        program.files[name] = (root / path).read_bytes()
        if path.name == "__init__.py":
            pending_paths += _list_package_modules(root, path.parent)
        syntax_tree = _parse_module(name, program.files[name])
        for module_import in _find_imports(syntax_tree, path.parent.parts, is_required=True):
            top_level_name = module_import.module.partition(".")[0]
            if top_level_name == "sealift":  # The installed package, also where the project is sealift's repository.
                continue
            pending_paths += _resolve_module(root, module_import.module)
            if module_import.is_required and _is_external_module(root, top_level_name):
                program.external_imports.setdefault(top_level_name, f"{name}:{module_import.line_number}")
    return program


def find_imports_missing_from_kit(program: ProgramModules, kit_file_names: Iterable[str]) -> Iterator[Finding]:
    """Yield a finding for each external import of `program` that no wheel among `kit_file_names` provides."""
    kit_distributions = {_normalize_name(name.partition("-")[0]) for name in kit_file_names if name.endswith(".whl")}
    unmatched_modules = [name for name in program.external_imports if _normalize_name(name) not in kit_distributions]
    distributions_by_module = metadata.packages_distributions() if unmatched_modules else {}
    for module in sorted(unmatched_modules):
        providing_distributions = {_normalize_name(name) for name in distributions_by_module.get(module, ())}
        if kit_distributions.isdisjoint(providing_distributions):
            message = f"module {module!r} is in neither the project nor the kit, so the import would fail at install"
            hint = "Copy the module into the project, or pass --no-kit and install it on the air-gapped host."
            yield Finding(program.external_imports[module], message, hint, code="import-not-in-kit")


def _is_external_module(root: Path, top_level_name: str) -> bool:
    """Return whether neither the standard library nor the project at `root` provides `top_level_name`."""
    if top_level_name == "__main__" or top_level_name in sys.stdlib_module_names:
        return False
    is_local_module = (root / f"{top_level_name}.py").is_file()
    return not is_local_module and not any((root / top_level_name).rglob("*.py"))


def _normalize_name(distribution: str) -> str:
    return distribution.lower().replace("-", "_").replace(".", "_")


def _parse_module(name: str, source: bytes) -> ast.Module:
    try:
        return ast.parse(source, name)
    except SyntaxError as error:
        location = f"{name}:{error.lineno or 1}"
        hint = "Correct the file, then rerun the command."
        raise SealiftError(location, f"invalid Python: {error.msg}", hint, code="program-syntax-error") from None


def _find_imports(node: ast.AST, package: tuple[str, ...], *, is_required: bool) -> Iterator[_Import]:
    """Yield the absolute name of each module that `node`, which is in `package`, may import."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield _Import(alias.name, node.lineno, is_required)
    elif isinstance(node, ast.ImportFrom):
        parent_segments: list[str] = []
        if node.level:  # A relative import. Level 1 is `package` itself.
            parent_segments += package[: len(package) - node.level + 1]
        if node.module:
            parent_segments.append(node.module)
        for alias in node.names:  # Each name is an attribute or a submodule.
            yield _Import(".".join([*parent_segments, alias.name]), node.lineno, is_required)
    elif isinstance(node, ast.Call) and _get_last_name(node.func) in _IMPORT_FUNCTIONS and node.args:
        argument = node.args[0]
        if isinstance(argument, ast.Constant) and str(argument.value).partition(".")[0].isidentifier():
            yield _Import(str(argument.value), node.lineno, is_required)
    optional_statements = _get_optional_statements(node)
    for child in ast.iter_child_nodes(node):
        yield from _find_imports(child, package, is_required=is_required and child not in optional_statements)


def _get_optional_statements(node: ast.AST) -> list[ast.stmt]:
    """Return the child statements of `node` whose imports need not succeed at run time."""
    if isinstance(node, ast.If) and _get_last_name(node.test) == "TYPE_CHECKING":
        return node.body
    if isinstance(node, ast.Try):
        for handler in node.handlers:
            if handler.type and _IMPORT_ERRORS.intersection(map(_get_last_name, ast.walk(handler.type))):
                return [*node.body, *node.orelse]
    return []


def _get_last_name(node: ast.AST) -> str:
    """Return `b` for the expressions `b` and `a.b`, and an empty string for any other."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _resolve_module(root: Path, module: str) -> Iterator[Path]:
    """Yield the files, relative to `root`, that Python executes to import the dotted name `module`."""
    path = Path()
    for segment in module.split("."):
        if not segment.isidentifier():
            return
        path /= segment
        package_file = path / "__init__.py"
        module_file = path.with_suffix(".py")
        for candidate in (path, package_file, module_file):
            reject_dangling_link(root, candidate)
        if (root / package_file).is_file():
            yield package_file
        elif (root / module_file).is_file():
            yield module_file
            return
        elif not (root / path).is_dir():  # A directory without `__init__.py` is a namespace package.
            return


def _list_package_modules(root: Path, package: Path) -> Iterator[Path]:
    """Yield the modules of `package`, and the `__init__.py` of each direct subpackage."""
    package_directory = root / package
    for child in sorted(package_directory.iterdir()):
        module_name = child.name.removesuffix(".py")
        if not module_name.isidentifier():
            continue
        is_link_cycle = child.is_symlink() and package_directory.resolve().is_relative_to(child.resolve())
        if not is_link_cycle:
            yield from _resolve_module(root, ".".join([*package.parts, module_name]))
