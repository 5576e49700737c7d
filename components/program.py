"""Loading of a plan inside a Pulumi program."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pulumi

from sealift.cluster.kubeconfig import check_explicit_kubeconfig
from sealift.cluster.scopes import resolve_scopes
from sealift.components.engine import find_engine, format_program_path, get_program_directory
from sealift.components.pinned_paths import resolve_pinned_paths
from sealift.components.stack_outputs import read_contract
from sealift.components.stack_settings import read_other_stack_settings, read_running_stack_settings
from sealift.components.threads import translate_errors
from sealift.core.errors import SealiftError, bind_errors_to_stack, raise_if_findings
from sealift.plan.builder import build_plan
from sealift.plan.model import Plan
from sealift.plan.stack_references import list_stack_references
from sealift.project.stack import Stack


async def load_plan(*, directory: str | os.PathLike[str] | None = None, stack: str | None = None) -> Plan:
    """Return the plan of a stack, from its config, its contents and the contracts of the stacks that it refers to.

    Args:
        directory: The sealift project, which contains `stacks/` and against which the site's paths are resolved.
            The default is the directory of the running Pulumi program, or the `work_dir` of an inline program.
        stack: The stack in `directory` whose config is the site. It must exist in the backend, because
            `pulumi config` decrypts it. The default is the config of the running stack.

    Raises:
        pulumi.RunError: The config, the contents or the lock is invalid, or a referenced stack lacks something.
    """
    program_directory = get_program_directory()
    project_directory = Path(directory).expanduser().resolve() if directory is not None else program_directory
    loaded_stack = _load_stack(project_directory, stack)
    with translate_errors():
        for cluster_config in (loaded_stack.site.cluster, loaded_stack.site.hub):
            if cluster_config and cluster_config.kubeconfig:
                raise_if_findings(check_explicit_kubeconfig(cluster_config.context, cluster_config.kubeconfig))
        contract_outputs = {name: read_contract(name) for name in list_stack_references(loaded_stack)}
        contracts: dict[str, Any] = {name: await output.future() for name, output in contract_outputs.items()}
        plan = resolve_scopes(build_plan(loaded_stack, contracts))
        plan = resolve_pinned_paths(plan, loaded_stack)
        if project_directory != program_directory:
            plan = _rebase_provider_paths(plan, project_directory)
    return plan


def _load_stack(project_directory: Path, stack_name: str | None) -> Stack:
    is_program_directory = project_directory == get_program_directory()
    if stack_name is None or (stack_name == pulumi.get_stack() and is_program_directory):
        stack_name = pulumi.get_stack()
        settings, secret_keys = read_running_stack_settings()
    else:
        with translate_errors(), bind_errors_to_stack(stack_name):
            settings, secret_keys = read_other_stack_settings(project_directory, stack_name, find_engine())
    with translate_errors():
        stack = Stack.load(project_directory, stack_name, settings, secret_keys=secret_keys)
    if is_program_directory and project_directory == Path.cwd():
        return stack
    return _make_kubeconfig_paths_absolute(stack)


def _make_kubeconfig_paths_absolute(stack: Stack) -> Stack:
    """This process and the providers both open a kubeconfig, and either may have another working directory."""
    updated_fields = {}
    for field_name, cluster_config in (("cluster", stack.site.cluster), ("hub", stack.site.hub)):
        if cluster_config and cluster_config.kubeconfig:
            kubeconfig_path = str(stack.resolve_path(cluster_config.kubeconfig))
            updated_fields[field_name] = cluster_config.model_copy(update={"kubeconfig": kubeconfig_path})
    return replace(stack, site=stack.site.model_copy(update=updated_fields))


def _rebase_provider_paths(plan: Plan, project_directory: Path) -> Plan:
    """Return `plan` with the chart's path relative to the program directory, in which the provider opens it."""
    if plan.workloads and plan.workloads.builds:
        raise SealiftError(
            plan.workloads.builds[0].dockerfile,
            f"directory is {project_directory}; expected the program's own directory, which Dockerfile builds need",
            "Move the contents into the program's directory, or build the image on the connected host.",
            code="build-outside-program-directory",
        )
    if plan.operator is None:
        return plan
    chart_path = format_program_path(project_directory / plan.operator.chart)
    return replace(plan, operator=replace(plan.operator, chart=f"./{chart_path}"))
