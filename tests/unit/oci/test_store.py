"""The form of attachments in Pulumi state."""

from sealift.oci import Attachment


def test_attachment_state_has_the_released_keys():
    state = Attachment("sha256:a", "sha256:b", "sha256-b.sig").to_state()
    assert state == {"digest": "sha256:a", "subject": "sha256:b", "tag": "sha256-b.sig"}


def test_attachment_state_without_a_tag_is_a_referrer():
    assert Attachment.from_state({"digest": "sha256:a", "subject": "sha256:b"}) == Attachment("sha256:a", "sha256:b")
