"""Pulumi's dynamic providers. The submodules have the stored formats of their resources.

Users' state contains a pickle of each provider, so the classes keep their module and names, and have no fields.
Each run starts a process for them, and most calls need nothing else of sealift, so the other imports are lazy.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import wraps
from pathlib import Path
from types import TracebackType

from pulumi import dynamic

from sealift.core.errors import SealiftError, bind_to_stack, raise_if_findings
from sealift.provider.properties import (
    ATTACHMENTS_RECORDED_KEY,
    LIVE_DIGEST_KEY,
    AccountsProperties,
    ClaimProperties,
    CrdProperties,
    GuardProperties,
    Properties,
)
lazy from sealift import oci
lazy from sealift.cluster.crds import read_live_crd_digest
lazy from sealift.cluster.service_accounts import (
    attach_pull_secret,
    detach_pull_secret,
    get_pull_secret_names,
    record_legacy_attachment,
    remove_manifest_fields,
)
lazy from sealift.cluster.snapshot import ClusterSnapshot
lazy from sealift.preflight.dependents import check_no_spokes_remain, check_removal
lazy from sealift.preflight.ownership import check_cluster_uid
lazy from sealift.provider.mirror_properties import MirrorProperties


class ProviderError(Exception):
    """A `SealiftError` as Pulumi should print it: without a traceback.

    Pulumi formats a provider's exception with `traceback.format_exc`. Setting `sys.tracebacklimit` would also affect
    the user's own dynamic providers, which share this process.
    """

    @property
    def __traceback__(self) -> None:
        return None

    @__traceback__.setter
    def __traceback__(self, _traceback: TracebackType | None) -> None:
        pass


def _hide_traceback[**ParametersT, ResultT](method: Callable[ParametersT, ResultT]) -> Callable[ParametersT, ResultT]:
    """Make `method` raise `ProviderError` in place of `SealiftError`."""

    @wraps(method)
    def call_method(*args: ParametersT.args, **kwargs: ParametersT.kwargs) -> ResultT:
        try:
            return method(*args, **kwargs)
        except SealiftError as error:
            raise ProviderError(str(error)) from None

    return call_method


class RecordProvider(dynamic.ResourceProvider):
    """Stores a resource's inputs as its outputs, and has no other effect."""

    serialize_as_secret_always = False

    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("sealift", props)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_news)


class MirrorProvider(RecordProvider):
    """Records the images that a registry serves. The program pushes them, as it has the current credentials."""

    @_hide_traceback
    def read(self, id_: str, props: Properties) -> dynamic.ReadResult:
        """Drop the images that the registry no longer serves, so that the next update shows them as changes."""
        mirror = MirrorProperties.from_state(props)
        registry = mirror.registry
        try:
            with registry.create_client(registry.pull_credentials) as client:
                missing_pins = oci.find_missing_images(mirror.pins, client, registry.push_mirror.get_destination)
        except oci.AuthenticationError, oci.ServerUnreachableError, oci.CertificateError:
            # The state has the credentials and address of the last update. The next one checks with the current ones.
            missing_pins = mirror.pins
        served_pins = [pin for pin in mirror.pins if pin not in missing_pins]
        served_images = replace(mirror, pins=served_pins).to_state()["images"]
        refreshed_state = props | {"images": served_images}
        return dynamic.ReadResult(id_, refreshed_state, refreshed_state)


class ClaimProvider(RecordProvider):
    """Records the cluster that a stack belongs to."""

    @_hide_traceback
    def read(self, id_: str, props: Properties) -> dynamic.ReadResult:
        """Reject a refresh against another cluster. It runs before the program, and would forget every object."""
        claim = ClaimProperties.from_state(props)
        snapshot = ClusterSnapshot(claim.connection.create_client())
        site_file = Path(claim.site_file)
        # A provider receives the config of the last update, so only the file can show a new sealift:adopt.
        is_adopted = site_file.is_file() and snapshot.uid.encode() in site_file.read_bytes()
        if not is_adopted:
            stack_name = site_file.stem.removeprefix("Pulumi.")
            raise_if_findings(bind_to_stack(check_cluster_uid(claim.cluster_uid, snapshot), stack_name))
        return dynamic.ReadResult(id_, props)


class AccountsProvider(RecordProvider):
    """Attaches the pull secret to ServiceAccounts that are not among the manifests, and detaches only its own entries.

    Kubernetes creates the `default` ServiceAccounts, so those that have a manifest are retained, and only the
    manifest's fields are removed when the manifest is.

    The output `attachmentsRecorded` is missing from a state that 0.1.0 wrote, whose entries are recorded on first use.
    """

    @_hide_traceback
    def create(self, props: Properties) -> dynamic.CreateResult:
        accounts = AccountsProperties.from_state(props)
        _patch_accounts(attach_pull_secret, accounts, accounts.service_accounts)
        return super().create(props | {ATTACHMENTS_RECORDED_KEY: True})

    @_hide_traceback
    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        new = AccountsProperties.from_state(_news)
        # The old connection settings may no longer work. Preflight has verified that the cluster is the same.
        old = replace(AccountsProperties.from_state(_olds), connection=new.connection)
        if not _olds.get(ATTACHMENTS_RECORDED_KEY):
            _patch_accounts(record_legacy_attachment, old, old.service_accounts)
        _remove_manifests(old, retained_paths=new.default_account_manifests)
        _patch_accounts(attach_pull_secret, new, new.service_accounts)
        retained_paths = new.service_accounts if old.secret_name == new.secret_name else []
        detached_paths = [path for path in old.service_accounts if path not in retained_paths]
        _patch_accounts(detach_pull_secret, old, detached_paths)
        return super().update(_id, _olds, _news | {ATTACHMENTS_RECORDED_KEY: True})

    @_hide_traceback
    def delete(self, _id: str, _props: Properties) -> None:
        accounts = AccountsProperties.from_state(_props)
        if not _props.get(ATTACHMENTS_RECORDED_KEY):
            _patch_accounts(record_legacy_attachment, accounts, accounts.service_accounts)
        _remove_manifests(accounts, retained_paths=[])
        _patch_accounts(detach_pull_secret, accounts, accounts.service_accounts)

    @_hide_traceback
    def read(self, id_: str, props: Properties) -> dynamic.ReadResult:
        """Drop the ServiceAccounts that no longer name the pull secret, so that the next update patches them."""
        accounts = AccountsProperties.from_state(props)
        snapshot = ClusterSnapshot(accounts.connection.create_client())
        attached_paths = []
        for path in accounts.service_accounts:
            namespace, name = path.split("/")
            service_account = snapshot.get_object("v1", "ServiceAccount", namespace, name)
            if accounts.secret_name in get_pull_secret_names(service_account):
                attached_paths.append(path)
        outputs = props | {"accounts": attached_paths}
        inputs = {key: value for key, value in outputs.items() if key != ATTACHMENTS_RECORDED_KEY}
        return dynamic.ReadResult(id_, outputs, inputs)


class CrdProvider(RecordProvider):
    """Records a CRD that the program has just applied. The output `liveDigest` describes the result in the cluster."""

    @_hide_traceback
    def create(self, props: Properties) -> dynamic.CreateResult:
        return super().create(props | {LIVE_DIGEST_KEY: _read_live_digest(props)})

    @_hide_traceback
    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        return super().update(_id, _olds, _news | {LIVE_DIGEST_KEY: _read_live_digest(_news)})

    @_hide_traceback
    def read(self, id_: str, props: Properties) -> dynamic.ReadResult:
        """Invalidate the digest of a CRD that has changed or is gone, so that the next update applies it."""
        live_digest = _read_live_digest(props)
        outputs = dict(props)
        if live_digest != props[LIVE_DIGEST_KEY]:
            outputs["digest"] = "drifted" if live_digest else "missing"
        inputs = {key: value for key, value in outputs.items() if key != LIVE_DIGEST_KEY}
        return dynamic.ReadResult(id_, outputs, inputs)


class GuardProvider(RecordProvider):
    """Rejects its own deletion. `destroy` deletes a guard before its dependencies, so nothing else is deleted then."""

    @_hide_traceback
    def delete(self, _id: str, _props: Properties) -> None:
        """Raise if the cluster is not the stack's, or if objects outside the stack depend on the guarded steps."""
        guard: GuardProperties = GuardProperties.from_state(_props)
        snapshot = ClusterSnapshot(guard.connection.create_client())
        raise_if_findings(bind_to_stack(check_cluster_uid(guard.cluster_uid, snapshot), guard.stack_name))
        findings = list(check_no_spokes_remain(snapshot)) if guard.guards_operator else []
        findings.extend(check_removal(guard.platform_parts, snapshot))
        raise_if_findings(findings)


def _read_live_digest(props: Properties) -> str:
    crd = CrdProperties.from_state(props)
    return read_live_crd_digest(crd.name, crd.connection.create_client())


def _patch_accounts(patch_account: Callable[..., None], accounts: AccountsProperties, paths: list[str]) -> None:
    """Call `patch_account(client, path, secret_name)` for each of `paths`."""
    client = accounts.connection.create_client()
    for path in paths:
        patch_account(client, path, accounts.secret_name)


def _remove_manifests(accounts: AccountsProperties, *, retained_paths: Collection[str]) -> None:
    """Remove the manifest's fields from each `default` ServiceAccount of `accounts` that is not in `retained_paths`."""
    client = accounts.connection.create_client()
    for path in sorted(set(accounts.default_account_manifests) - set(retained_paths)):
        remove_manifest_fields(client, path)
