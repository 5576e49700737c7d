"""The kinds and field types of Kubernetes' built-in APIs, as the `kubernetes` package declares them.

The declarations are read from the package's generated files. Importing the models of one Deployment takes a second.
"""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
lazy import ast
lazy from importlib.util import find_spec

_CREATE_METHOD_BODY = re.compile(r"def create_\w+\(\s+self,\s+(?:namespace: .*\s+)?body: (\w+),")
_MODEL_NAME_PREFIX = re.compile(r"[A-Za-z]*?V\d+((alpha|beta)\d+)?")
_MODEL_EXPORT = re.compile(r'"(\w+)": "\.(\w+)",')
_API_MODULE_NAME = re.compile(r"(?P<group>\w+)_(?P<version>v\d\w*)_api\.py")


@cache
def list_api_versions(group: str) -> list[str]:
    """Return the versions of the built-in API `group`, or an empty list for any other group."""
    if "." in group and not group.endswith(".k8s.io"):
        return []
    matches = (_API_MODULE_NAME.fullmatch(path.name) for path in (_get_client_directory() / "api").iterdir())
    return sorted(match["version"] for match in matches if match and match["group"] == _get_module_prefix(group))


@cache
def get_model_names(group: str, version: str) -> Mapping[str, str]:
    """Return the model name, such as `V1Deployment`, of each kind that a client can create in `group` and `version`."""
    if version not in list_api_versions(group):
        return {}
    source = _read_module("api", f"{_get_module_prefix(group)}_{version}_api")
    return {_MODEL_NAME_PREFIX.sub("", name, count=1): name for name in _CREATE_METHOD_BODY.findall(source)}


@cache
def get_field_types(model_name: str) -> Mapping[str, str]:
    """Return the type of each JSON field of `model_name`, such as `List[V1Container]`. Empty if it is not a model."""
    module_name = _get_model_modules().get(model_name)
    if module_name is None:
        return {}
    source = _read_module("models", module_name)
    types_by_attribute = _parse_class_variable(source, "openapi_types")
    fields_by_attribute = _parse_class_variable(source, "attribute_map")
    return {field: types_by_attribute[attribute] for attribute, field in fields_by_attribute.items()}


def _get_module_prefix(group: str) -> str:
    return group.removesuffix(".k8s.io").replace(".", "_") or "core"


@cache
def _get_client_directory() -> Path:
    package_spec = find_spec("kubernetes")
    assert package_spec
    assert package_spec.origin
    return Path(package_spec.origin).with_name("client")


def _read_module(package_name: str, module_name: str) -> str:
    return (_get_client_directory() / package_name / f"{module_name}.py").read_text(encoding="utf-8")


@cache
def _get_model_modules() -> dict[str, str]:
    return dict(_MODEL_EXPORT.findall(_read_module("models", "__init__")))


def _parse_class_variable(source: str, name: str) -> dict[str, str]:
    match = re.search(rf"    {name}\b[^=\n]*= (\{{[^}}]*\}})", source)
    return ast.literal_eval(match[1]) if match else {}
