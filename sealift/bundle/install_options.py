"""The options of `sealift install`, from which its command line, its prompts and `install.sh` are built.

`sealift --help` imports this module, so it must import no heavy library.
"""

import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_HELP_WIDTH = 100
_HELP_INDENT = " " * 6


@dataclass(frozen=True, kw_only=True)
class InstallOption:
    """One input of `sealift install`.

    Attributes:
        names: The command-line spellings, the long one first. Empty if only `variable` supplies the value.
        variable: The environment variable that supplies the value, or "".
        setting_key: The path below `sealift:` at which the stack's config stores the value, or "".
        value_type: `flag` takes no value, and `file` must name an existing file.
        metavar: The placeholder for the value in the help text.
        description: The help text.
    """

    names: tuple[str, ...] = ()
    variable: str = ""
    setting_key: str = ""
    value_type: Literal["text", "path", "file", "flag"] = "text"
    metavar: str = ""
    description: str = ""

    @property
    def parameter_name(self) -> str:
        """The long name as a Python identifier, such as `ca_file`."""
        return self.names[0].removeprefix("--").replace("-", "_")

    @property
    def source(self) -> str:
        """The option as messages name it, such as `--registry or PRIVATE_REGISTRY_URL`."""
        spellings = [*self.names[:1], self.variable]
        return " or ".join(filter(None, spellings))


DIRECTORY = InstallOption(
    names=("--dir",),
    value_type="path",
    metavar="DIR",
    description="Directory for the Pulumi project, its state and the kit. Default: the current directory if an "
    "earlier install used it, else $SEALIFT_DIR, else ~/sealift-project.",
)
STACK = InstallOption(
    names=("--stack", "-s"),
    metavar="NAME",
    description="Pulumi stack to create or update. Default: the stack that uses the bundle's contents, else a new "
    "stack named after them.",
)
CONTEXT = InstallOption(
    names=("--context",),
    setting_key="cluster.context",
    metavar="NAME",
    description="Kubeconfig context of the target cluster. The current context is never assumed.",
)
KUBECONFIG = InstallOption(
    names=("--kubeconfig",),
    setting_key="cluster.kubeconfig",
    value_type="file",
    metavar="FILE",
    description="Kubeconfig that defines the context. Default: $KUBECONFIG, else ~/.kube/config.",
)
REGISTRY_URL = InstallOption(
    names=("--registry",),
    variable="PRIVATE_REGISTRY_URL",
    setting_key="registry.url",
    metavar="HOST[/PREFIX]",
    description="Private registry that receives the images, at the address from which the cluster's nodes pull.",
)
CA_FILE = InstallOption(
    names=("--ca-file",),
    setting_key="registry.caFile",
    value_type="file",
    metavar="FILE",
    description="PEM certificate of the CA that signed the registry's certificate. It is copied into the project.",
)
PLAIN_HTTP = InstallOption(
    names=("--plain-http",),
    setting_key="registry.plainHttp",
    value_type="flag",
    description="Connect to the registry without TLS.",
)
USERNAME = InstallOption(
    names=("--username",),
    variable="PRIVATE_REGISTRY_USERNAME",
    setting_key="registry.username",
    metavar="NAME",
    description="Registry user with which the cluster pulls images. Its credentials go into the pull secrets.",
)
PASSWORD = InstallOption(variable="PRIVATE_REGISTRY_PASSWORD", setting_key="registry.password")
PUSH_USERNAME = InstallOption(
    names=("--push-username",),
    variable="PRIVATE_REGISTRY_PUSH_USERNAME",
    setting_key="registry.push.username",
    metavar="NAME",
    description="Registry user with which this host pushes images. Default: the saved Docker or Podman "
    "credentials, else --username.",
)
PUSH_PASSWORD = InstallOption(variable="PRIVATE_REGISTRY_PUSH_PASSWORD", setting_key="registry.push.password")
ALLOW_PUSH_LOGIN = InstallOption(
    names=("--allow-push-login",),
    setting_key="pullSecrets.allowPushLogin",
    value_type="flag",
    description="Allow credentials with push access in the pull secrets of workload namespaces. They are rejected "
    "by default, because anyone who can create a pod there can read them.",
)
DOMAIN = InstallOption(
    names=("--domain",),
    setting_key="ingress.domain",
    metavar="NAME",
    description="DNS domain of Knative Services. Without one, they are reachable only inside the cluster.",
)
OVERLAYS = InstallOption(
    names=("--overlays",),
    setting_key="overlays",
    metavar="NAME[,NAME]",
    description="Overlays of the contents that the stack applies, in order. They replace the stack's saved list.",
)
OPERATOR_TIMEOUT = InstallOption(variable="OPERATOR_TIMEOUT", setting_key="timeouts.operator")
SERVING_TIMEOUT = InstallOption(variable="SERVING_TIMEOUT", setting_key="timeouts.serving")
TRUSTED_KEY = InstallOption(
    names=("--trusted-key",),
    setting_key="trustedKey",
    value_type="file",
    metavar="FILE",
    description="PEM public key that must have signed this bundle and all later ones. It is copied into the project.",
)
BACKEND = InstallOption(
    names=("--backend",),
    metavar="URL",
    description="Pulumi backend for the state, such as s3://BUCKET. Only the first install can choose it. "
    "Default: $PULUMI_BACKEND_URL, else state/ in the project.",
)
ROLLBACK = InstallOption(
    names=("--rollback",),
    value_type="flag",
    description="Reinstall the stack's previous contents instead of a bundle. After a failed upgrade, reinstall "
    "the last contents that succeeded.",
)
ASSUME_YES = InstallOption(
    names=("--yes", "-y"),
    value_type="flag",
    description="Apply the preview without confirmation. Required when there is no terminal.",
)

INSTALL_OPTIONS = (
    DIRECTORY,
    STACK,
    CONTEXT,
    KUBECONFIG,
    REGISTRY_URL,
    CA_FILE,
    PLAIN_HTTP,
    USERNAME,
    PASSWORD,
    PUSH_USERNAME,
    PUSH_PASSWORD,
    ALLOW_PUSH_LOGIN,
    DOMAIN,
    OVERLAYS,
    OPERATOR_TIMEOUT,
    SERVING_TIMEOUT,
    TRUSTED_KEY,
    BACKEND,
    ROLLBACK,
    ASSUME_YES,
)

VARIABLES_HELP = (
    f"Passwords are read from the terminal, or from {PASSWORD.variable} and {PUSH_PASSWORD.variable}. "
    "So is each ${sealift:secrets.NAME} that the site lacks, from SEALIFT_SECRET_NAME. "
    f"{OPERATOR_TIMEOUT.variable} and {SERVING_TIMEOUT.variable} set how long to wait for the operators and for "
    "Knative Serving, such as 600s."
)


def read_install_script_template() -> str:
    """Return `install.sh` with the options filled in. The placeholders for one bundle's values remain."""
    flag_names = [*option.names for option in INSTALL_OPTIONS if option.value_type == "flag"]
    template = Path(__file__).with_name("install.sh").read_text()
    template = template.replace("@FLAG_OPTIONS@", shlex.quote(" ".join(flag_names)))
    return template.replace("@OPTIONS_HELP@", _format_options_help())


def _format_options_help() -> str:
    lines = []
    for option in INSTALL_OPTIONS:
        if not option.names or option is ROLLBACK:  # `install.sh` always installs its bundle.
            continue
        usage = f"  {', '.join(option.names)} {option.metavar}".rstrip()
        lines.append(f"{usage}  [env var: {option.variable}]" if option.variable else usage)
        lines += textwrap.wrap(
            option.description, _HELP_WIDTH, initial_indent=_HELP_INDENT, subsequent_indent=_HELP_INDENT
        )
    return "\n".join([*lines, "", *textwrap.wrap(VARIABLES_HELP, _HELP_WIDTH)])
