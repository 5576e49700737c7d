"""The Pulumi program. To add resources of your own, see sealift's docs/components.md."""

import pulumi

from sealift.components import deploy_stack

pulumi.run(deploy_stack)
