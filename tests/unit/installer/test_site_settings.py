from pathlib import Path

from sealift.installer.site_settings import SavedSettings


def test_project_mapping_is_copied_when_stack_sets_key_below_it():
    registry = "{value: {url: registry.test, flatten: true, password: not-copied}}"
    Path("Pulumi.yaml").write_text(
        f"name: test\nconfig:\n  sealift:registry: {registry}\n  sealift:ingress.domain: a\n"
    )
    saved = SavedSettings.load(Path.cwd(), "dev")
    shadowed_settings = saved.find_shadowed_settings(["registry.username", "ingress.serviceType"])
    assert shadowed_settings == {"registry.url": "registry.test", "registry.flatten": "true"}
