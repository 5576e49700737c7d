"""The steps on the connected host, for the stack `dev` that the repository contains."""

import yaml

DEV_WORKLOAD_IMAGES = ("ghcr.io/knative/helloworld-go:latest", "docker.io/nginxinc/nginx-unprivileged:1.27")


def lock_dev_contents(project, fake_upstream, version, **knative_settings):
    """Publish the workloads' images and RCO, and lock `dev` with Knative Operator `version`."""
    fake_upstream.publish_rco("1.6.2")
    for image in DEV_WORKLOAD_IMAGES:
        fake_upstream.publish_image(image)
    project.write_contents("dev", {"knative": {"version": version, **knative_settings}})
    project.run_sealift("lock")


def bundle_dev_contents(project, fake_upstream, version, **knative_settings):
    """Lock `dev` as `lock_dev_contents` does, and return the path of its bundle, which has no kit."""
    lock_dev_contents(project, fake_upstream, version, **knative_settings)
    bundle_path = project.directory / "dev.tar"
    project.run_sealift("bundle", "--no-kit", "-o", bundle_path)
    return bundle_path


def configure_unreachable_site(project):
    """Create the stack `dev` with a registry and a cluster that do not exist, and return the path of its config."""
    registry = {"url": "registry.invalid/k", "username": "puller", "password": "not-a-real-one"}
    return project.configure_stack("dev", None, None, registry=registry, cluster={"context": "absent"})


def edit_yaml_file(path, modify_data):
    """Rewrite the YAML file at `path` after `modify_data` has changed its parsed content in place."""
    data = yaml.safe_load(path.read_text())
    modify_data(data)
    path.write_text(yaml.safe_dump(data))
