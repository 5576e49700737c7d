"""Collects the site's settings for `install` from its options, and prompts on the terminal for the rest."""

import os
import sys
from dataclasses import dataclass, replace
from getpass import getpass
from pathlib import Path

import click

from sealift import oci
from sealift.bundle import install_options as options
from sealift.bundle.install_options import InstallOption
from sealift.cluster.kubeconfig import list_context_names
from sealift.config.base_model import StrictModel
from sealift.config.site import IngressConfig, Timeouts
from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.formatting import suggest_closest_match
from sealift.installer.registry_check import RegistryCheck
from sealift.installer.site_settings import SavedSettings, Settings
from sealift.mirror.private_registry import read_ca_file
from sealift.oci.registry_url import parse_registry_url


@dataclass(frozen=True)
class Prompt:
    """The request on the terminal for the value of `option`.

    Attributes:
        option: The option that makes the prompt unnecessary.
        text: What the terminal shows.
        is_required: Whether an empty answer repeats the prompt.
        password_for: Makes this a password prompt, which is shown and required only if that option has a value.
    """

    option: InstallOption
    text: str
    is_required: bool = False
    password_for: InstallOption | None = None

    @property
    def key(self) -> str:
        return self.option.setting_key


_PROMPTS = (
    Prompt(options.CONTEXT, "Kubeconfig context of the cluster", is_required=True),
    Prompt(options.REGISTRY_URL, "Registry, as host[:port][/prefix]", is_required=True),
    Prompt(options.CA_FILE, "The registry's CA file (empty if this host trusts it)"),
    Prompt(options.USERNAME, "User name for pulling (empty for none)"),
    Prompt(options.PASSWORD, "Password for pulling", password_for=options.USERNAME),
    Prompt(options.PUSH_USERNAME, "User name for pushing (empty for the saved Docker credentials, else the same user)"),
    Prompt(options.PUSH_PASSWORD, "Password for pushing", password_for=options.PUSH_USERNAME),
    Prompt(options.DOMAIN, "Domain for Knative Services (empty keeps them cluster-local)"),
)
_REGISTRY_PROMPTS = tuple(prompt for prompt in _PROMPTS if prompt.key.startswith("registry."))

# The config model that validates an option's value. The last step of the option's key is the model's field.
_MODEL_BY_OPTION: frozendict[InstallOption, type[StrictModel]] = frozendict(
    {
        options.DOMAIN: IngressConfig,
        options.OPERATOR_TIMEOUT: Timeouts,
        options.SERVING_TIMEOUT: Timeouts,
    }
)
# The options in whose values leading and trailing whitespace is significant.
_VERBATIM_OPTIONS = (options.PASSWORD, options.PUSH_PASSWORD, options.KUBECONFIG, options.TRUSTED_KEY)

_NOT_UTF8_MESSAGE = "the value is not valid UTF-8"
_NOT_UTF8_HINT = "Set the terminal's encoding to UTF-8, or convert the value with `iconv -t UTF-8`."


def require_utf8(value: str, source: str) -> None:
    """Raise if `value` has bytes that Python could not decode. The error names `source`, and never the value."""
    try:
        value.encode()
    except UnicodeEncodeError:
        raise SealiftError(source, _NOT_UTF8_MESSAGE, _NOT_UTF8_HINT, code="invalid-utf8") from None


def validate_encoding(settings: Settings) -> None:
    """Raise if any of the `settings` is not UTF-8, which Pulumi's config requires."""
    for option in options.INSTALL_OPTIONS:
        require_utf8(settings.get(option.setting_key, ""), option.source)


def collect_site_config(
    provided_settings: Settings, saved: SavedSettings, registry_check: RegistryCheck | None, *, assume_yes: bool
) -> Settings:
    """Return the validated settings to write: `provided_settings`, plus the answers to any prompts.

    A stack whose `saved` settings already name its registry and cluster gets no prompt and no `registry_check`.
    With `assume_yes`, prompts appear only if a required setting is missing. Without a terminal, that raises
    `SealiftError`.
    """
    collector = _SettingsCollector(provided_settings, saved)
    has_target = saved.get_value(options.CONTEXT.setting_key) or saved.get_value("mirrorOnly")
    if saved.get_value("registry") and has_target:
        return collector.settings

    prompts = [
        prompt for prompt in _PROMPTS if prompt.key not in collector.settings and not saved.get_value(prompt.key)
    ]
    missing_options = [prompt.option for prompt in prompts if collector.requires_answer(prompt)]
    is_interactive = sys.stdin.isatty() and (bool(missing_options) or not assume_yes)
    if not is_interactive:
        raise_if_findings(_describe_missing_option(option) for option in missing_options)
        collector.check_registry(registry_check, is_interactive=False)
        return collector.settings

    while True:
        for prompt in prompts:
            collector.run_prompt(prompt)
        try:
            collector.check_registry(registry_check, is_interactive=True)
        except (oci.OciError, oci.HttpError) as error:
            print(error, file=sys.stderr)
            print("Correct the answers (Enter keeps one, a dash clears it), or press Ctrl-C.", file=sys.stderr)
            prompts = list(_REGISTRY_PROMPTS)
        else:
            return collector.settings


class _SettingsCollector:
    """Accumulates validated `settings`."""

    def __init__(self, provided_settings: Settings, saved: SavedSettings) -> None:
        self.settings = {key: value for key, value in provided_settings.items() if value}
        self._saved = saved
        for option in options.INSTALL_OPTIONS:
            if option.setting_key in self.settings:
                self.settings[option.setting_key] = self._normalize_value(option, self.settings[option.setting_key])

    def requires_answer(self, prompt: Prompt) -> bool:
        return self._has_value(prompt.password_for) if prompt.password_for else prompt.is_required

    def run_prompt(self, prompt: Prompt) -> None:
        """Repeat `prompt` until the answer is valid. The current value is the default, and a dash clears it."""
        default = self.settings.pop(prompt.key, "")
        if prompt.password_for and not self._has_value(prompt.password_for):
            return
        if prompt.option is options.CA_FILE and self._has_value(options.PLAIN_HTTP):
            return
        if prompt.option is options.CONTEXT:
            context_names = self._list_context_names()
            print(f"Contexts: {', '.join(context_names)}")
            default = context_names[0] if len(context_names) == 1 else ""

        while True:
            answer = _read_answer(prompt, default)
            if answer in ("", "-"):
                if self.requires_answer(prompt):
                    continue
                return
            try:
                self.settings[prompt.key] = self._normalize_value(prompt.option, answer)
            except SealiftError as error:
                print(f"  {error.message}. {error.findings[0].hint}", file=sys.stderr)
            else:
                return

    def check_registry(self, registry_check: RegistryCheck | None, *, is_interactive: bool) -> None:
        """Raise if the registry rejects the settings, or if credentials that can push would be exposed unapproved."""
        if not registry_check or not self._has_value(options.REGISTRY_URL):
            return
        try:
            registry_check.require_pull_access(self.settings)
        except oci.AuthenticationError:
            if not is_interactive and not self._has_value(options.USERNAME):
                raise SealiftError.from_findings([_describe_missing_option(options.USERNAME)]) from None
            raise
        registry_check.require_push_access(self.settings)

        if self._has_value(options.ALLOW_PUSH_LOGIN) or not registry_check.exposes_push_access(self.settings):
            return
        username = self.settings[options.USERNAME.setting_key]
        message = f"user {username} can push, and its password would be copied into the workloads' namespaces"
        if not (is_interactive and click.confirm(f"{message}. Allow that?")):
            hint = f"Use credentials that can only pull, or pass {options.ALLOW_PUSH_LOGIN.source}."
            registry_url = self.settings[options.REGISTRY_URL.setting_key]
            raise oci.AccessDeniedError(registry_url, message, hint, code="pull-credentials-can-push")
        self.settings[options.ALLOW_PUSH_LOGIN.setting_key] = "true"

    def _has_value(self, option: InstallOption) -> bool:
        return option.setting_key in self.settings

    def _normalize_value(self, option: InstallOption, value: str) -> str:
        """Return `value` as the config stores it. Raise `SealiftError` if it is invalid for `option`."""
        if option in _VERBATIM_OPTIONS:
            return value
        value = value.strip()
        if option is options.CONTEXT:
            self._require_context(value)
        elif option is options.CA_FILE:
            ca_path = Path(value).expanduser().absolute()
            read_ca_file(ca_path, option.source)
            return str(ca_path)
        elif option is options.REGISTRY_URL:
            return _parse_registry_option(value, plain_http=self._has_value(options.PLAIN_HTTP))
        elif option in _MODEL_BY_OPTION:
            return _validate_with_model(option, value.lower())
        return value

    def _require_context(self, context_name: str) -> None:
        context_names = self._list_context_names()
        if context_name not in context_names:
            message = f"the kubeconfig has no context {context_name}"
            hint = suggest_closest_match(context_name, context_names)
            raise SealiftError(options.CONTEXT.source, message, hint, code="unknown-context")

    def _list_context_names(self) -> list[str]:
        key = options.KUBECONFIG.setting_key
        explicit_path = self.settings.get(key)
        if not explicit_path and (saved_path := self._saved.get_value(key)):
            explicit_path = str(self._saved.root / Path(saved_path).expanduser())
        if context_names := list_context_names(explicit_path):
            return context_names
        location = explicit_path or os.environ.get("KUBECONFIG") or "~/.kube/config"
        message = "the kubeconfig is missing or defines no context"
        raise SealiftError(location, message, "Pass --kubeconfig FILE, or set KUBECONFIG.", code="no-contexts")


def _read_answer(prompt: Prompt, default: str) -> str:
    """Return the next answer that is valid UTF-8, or `default` for an empty one."""
    while True:
        try:
            if prompt.password_for:
                answer = getpass(f"{prompt.text}: ")
            else:
                default_suffix = f" [{default}]" if default else ""
                answer = input(f"{prompt.text}{default_suffix}: ").strip()
            answer.encode()  # Depending on the locale, invalid bytes either raise above or become surrogates.
        except UnicodeError:
            print(f"\n  {_NOT_UTF8_MESSAGE}. {_NOT_UTF8_HINT}", file=sys.stderr)
        else:
            return answer or default


def _parse_registry_option(value: str, *, plain_http: bool) -> str:
    try:
        return parse_registry_url(value, plain_http=plain_http)
    except SealiftError as error:
        finding = replace(error.findings[0], location=options.REGISTRY_URL.source)
        if finding.code == "registry-url-plain-http":
            hint = f"Omit the scheme. If the registry has no TLS, pass {options.PLAIN_HTTP.source}."
            finding = replace(finding, hint=hint)
        raise SealiftError.from_findings([finding]) from None


def _validate_with_model(option: InstallOption, value: str) -> str:
    field_name = option.setting_key.rpartition(".")[2]
    try:
        section = _MODEL_BY_OPTION[option].from_document(Document(option.source, {field_name: value}))
    except SealiftError as error:
        findings = [replace(finding, location=option.source) for finding in error.findings]
        raise SealiftError.from_findings(findings) from None
    return str(getattr(section, field_name))


def _describe_missing_option(option: InstallOption) -> Finding:
    hint = f"Set {option.source}, or run the command on a terminal without --yes."
    return Finding("sealift install", f"sealift:{option.setting_key} is missing", hint, code="setting-missing")
