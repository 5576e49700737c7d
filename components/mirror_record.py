"""Records in the registry which images the running stack has mirrored, for `sealift prune`."""

import pulumi

from sealift.cluster.client import ClusterClient
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.components.threads import run_in_thread
from sealift.core.errors import SealiftError
from sealift.plan.model import Plan
from sealift.prune.records import RecordOwner, write_record


async def record_mirrored_images(plan: Plan) -> None:
    """Write the record of `plan.pins`. A failure is a warning, because the deployment does not need the record."""
    project_name = pulumi.get_project()

    def write_stack_record() -> None:
        cluster_uid = None
        if cluster := plan.site.cluster:
            cluster_uid = ClusterSnapshot(ClusterClient(cluster.context, plan.resolve_kubeconfig(cluster))).uid
        owner = RecordOwner(project=project_name, stack=plan.stack_name, cluster=cluster_uid)
        with plan.registry.create_push_client() as client:
            write_record(client, plan.registry.push_mirror, owner, plan.pins)

    try:
        await run_in_thread(write_stack_record)
    except SealiftError as error:
        pulumi.log.warn(f"The images of stack {plan.stack_name} are not recorded for `sealift prune`. {error}")
