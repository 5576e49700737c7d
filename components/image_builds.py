"""Images that pulumi-docker builds from Dockerfiles and pushes to the private registry."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
lazy import pulumi_docker as docker

from sealift.components.dependencies import Prerequisite, wait_for_prerequisites
from sealift.mirror.private_registry import PrivateRegistry
from sealift.oci import Reference
from sealift.workloads.dockerfile import ImageBuild


@dataclass(frozen=True, kw_only=True)
class ImageBuildsArgs:
    """The arguments of `ImageBuilds`.

    Attributes:
        builds: The Dockerfiles, from `plan.workloads.builds`.
        registry: The registry that has the base images and receives the built ones, from `plan.registry`.
        after: The prerequisites. List the mirror of the base images.
    """

    builds: Sequence[ImageBuild]
    registry: PrivateRegistry
    after: Sequence[Prerequisite] = ()


class ImageBuilds(pulumi.ComponentResource):
    """Builds and pushes images. `Workloads` creates this component if its manifests name a Dockerfile.

    Attributes:
        images: The address of each image by digest, as the nodes pull it, by the build's `placeholder`.
    """

    images: dict[str, pulumi.Output[str]]

    def __init__(self, name: str, args: ImageBuildsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("sealift:registry:ImageBuilds", name, None, opts)
        child_options = pulumi.ResourceOptions(parent=self, depends_on=wait_for_prerequisites(self, *args.after))
        self.images = {
            build.placeholder: _register_image(f"{name}-{build.name}", build, args.registry, child_options)
            for build in args.builds
        }
        self.register_outputs({"images": self.images})


def _register_image(
    name: str, build: ImageBuild, registry: PrivateRegistry, opts: pulumi.ResourceOptions
) -> pulumi.Output[str]:
    """Register the resource that builds and pushes one image, and return the address at which the nodes pull it."""
    push_url = registry.push_mirror.url
    pull_url = registry.mirror.url
    base_images = {argument: push_url + address.removeprefix(pull_url) for argument, address in build.args.items()}
    credentials = registry.select_build_credentials()  # With None, the provider uses those that Docker saved.
    image = docker.Image(
        name,
        image_name=f"{push_url}/{build.name}:latest",
        build=docker.DockerBuildArgs(
            context=f"./{build.path_prefix}{posixpath.dirname(build.dockerfile)}",
            dockerfile=f"./{build.path_prefix}{build.dockerfile}",
            platform=build.platform,
            args=base_images,
        ),
        registry=docker.RegistryArgs(
            server=registry.push_mirror.host,
            username=credentials.username if credentials else None,
            password=pulumi.Output.secret(credentials.password.get_secret_value()) if credentials else None,
        ),
        opts=opts,
    )
    return image.repo_digest.apply(lambda address: f"{pull_url}/{build.name}@{Reference.parse(address).digest}")
