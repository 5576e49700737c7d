"""The selection of stores for an image. No test sends a request."""

import pytest

from sealift import oci
from tests.support.images import create_random_image, write_layout

IN_HOUSE_IMAGE = oci.Reference.parse("own.test/app:1")
PUBLIC_IMAGE = oci.Reference.parse("public.test/app:1")


@pytest.fixture
def archive(tmp_path):
    with oci.open_archive(write_layout(tmp_path / "app.tar", {str(IN_HOUSE_IMAGE): create_random_image(1)})) as archive:
        yield archive


def test_merged_router_reads_a_listed_image_only_from_archives(archive):
    registry = oci.RegistryClient()
    router = oci.ImageSourceRouter.merge([oci.ImageSourceRouter([], [registry]), oci.ImageSourceRouter([archive])])
    assert list(router.select_stores(IN_HOUSE_IMAGE)) == [archive]
    assert list(router.select_stores(PUBLIC_IMAGE)) == [archive, registry]


def test_route_overrides_the_default_selection(archive):
    registry = oci.RegistryClient()
    router = oci.ImageSourceRouter([archive], routes={IN_HOUSE_IMAGE: [registry]})
    assert list(router.select_stores(IN_HOUSE_IMAGE)) == [registry]


def test_empty_router_raises_not_found():
    with pytest.raises(oci.NotFoundError) as caught:
        oci.ImageSourceRouter().get_manifest(PUBLIC_IMAGE)
    assert caught.value.code == "no-image-source"
