"""Registration of a Job, which runs once for each spec even if Kubernetes deletes it after its TTL."""

import pulumi

from sealift.cluster.jobs import (
    DIGEST_ANNOTATION,
    create_result_config_map,
    find_expired_result,
    find_final_result,
    get_job_retry_hint,
    get_job_ttl,
    has_same_spec,
    prepare_job,
)
from sealift.components.kubernetes_resource import DependsOn, ObjectRegistrar
from sealift.components.operation import get_operation
from sealift.components.resource_names import format_hook_name
from sealift.components.state import find_stored_objects
from sealift.components.threads import translate_errors
from sealift.core.errors import Finding, SealiftError
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

_SPEC_DIGEST_PATH = f'metadata.annotations["{DIGEST_ANNOTATION}"]'


def register_job(
    registrar: ObjectRegistrar, job: KubernetesObject, parent: pulumi.Resource, depends_on: DependsOn
) -> pulumi.CustomResource:
    """Register `job` and the ConfigMap for its result. Return the Job, or the ConfigMap if the Job must not run."""
    stored_objects = find_stored_objects(registrar.prefix, ObjectKey.from_object(job))
    stored_job = stored_objects[0].decode_manifest() if stored_objects else None
    is_spec_stored = stored_job is not None and has_same_spec(job, stored_job)
    with translate_errors():
        snapshot = registrar.initial_snapshot
        expired_result = find_expired_result(job, stored_job, snapshot) if snapshot else None
        has_finished = snapshot is not None and find_final_result(job, snapshot) is not None
        if expired_result and not has_finished:
            _reject_refresh_of_unrecorded_job(job)
    config_map = registrar.register_object(create_result_config_map(job, expired_result), parent, depends_on)

    # An expired Job stays registered, and so shows no change, until a refresh removes it from the state.
    if expired_result and (not is_spec_stored or get_operation().refreshes_state):
        return config_map

    manifest = prepare_job(job)
    dependencies = pulumi.Output.from_input(depends_on).apply(lambda resources: [*resources, config_map])
    if not is_spec_stored:
        return registrar.register_object(manifest, parent, dependencies, replace_on_changes=[_SPEC_DIGEST_PATH])

    # A refresh stores the template as admission webhooks changed it, which would cause a replacement.
    ignored_paths = ["metadata", "spec"] if expired_result else ["spec.template"]
    # With `--run-program`, the engine refreshes the Job only when it is registered, and it may expire until then.
    may_be_absent = expired_result is not None or (has_finished and get_job_ttl(job) is not None)
    hooks = [_create_rerun_guard(registrar.prefix, job)] if may_be_absent else []
    return registrar.register_object(manifest, parent, dependencies, ignore_changes=ignored_paths, before_create=hooks)


def _reject_refresh_of_unrecorded_job(job: KubernetesObject) -> None:
    """Fail the preview of a refresh that would remove the only evidence that `job` ran: its entry in the state."""
    if pulumi.runtime.is_dry_run() and get_operation().refreshes_state:
        raise SealiftError(
            ObjectKey.from_object(job),
            "the Job expired under sealift 0.1.0, which recorded no result, so a refresh would run it again",
            "Run `pulumi up --refresh=false` once, which records the Job. Then refresh.",
            code="job-result-unrecorded",
        )


def _create_rerun_guard(prefix: str, job: KubernetesObject) -> pulumi.ResourceHook:
    """Return a `before_create` hook that fails the update rather than run the finished `job` again."""
    key = ObjectKey.from_object(job)

    def reject_rerun(_hook_args: pulumi.ResourceHookArgs) -> None:
        finding = Finding(
            str(key),
            "the Job has already run with this spec, so it was not created again",
            f"Run `pulumi up --refresh` to finish the update. {get_job_retry_hint(job)}",
            code="job-rerun-rejected",
        )
        raise pulumi.RunError(str(finding))

    return pulumi.ResourceHook(format_hook_name(prefix, f"reject-rerun-{key.namespaced_name}"), reject_rerun)
