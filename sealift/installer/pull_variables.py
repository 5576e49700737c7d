"""The shell installer's variables for separate pull credentials."""

from collections.abc import Mapping

from sealift.bundle import install_options as options
from sealift.core.errors import SealiftError
from sealift.installer.prompts import require_utf8

_USERNAME_VARIABLE = "PRIVATE_REGISTRY_PULL_USERNAME"
_PASSWORD_VARIABLE = "PRIVATE_REGISTRY_PULL_PASSWORD"


def apply_pull_variables(settings: dict[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """Return `settings` with the pull credentials in `variables`, if there are any.

    As in the shell installer, `PRIVATE_REGISTRY_USERNAME` and its password are then the push credentials, unless
    `settings` already has a push user. The push password is never copied to the pull secrets.

    Raises:
        SealiftError: Only one of the two variables is set, or `--username` names another pull user.
    """
    username = variables.get(_USERNAME_VARIABLE, "")
    password = variables.get(_PASSWORD_VARIABLE, "")
    if not (username or password):
        return settings
    for name, value in ((_USERNAME_VARIABLE, username), (_PASSWORD_VARIABLE, password)):
        require_utf8(value, name)
        if not value:
            hint = f"Set both {_USERNAME_VARIABLE} and {_PASSWORD_VARIABLE}, or neither."
            raise SealiftError(name, "the variable is not set", hint, code="incomplete-pull-credentials")

    push_username = variables.get(options.USERNAME.variable, "")
    option_username = settings.get(options.USERNAME.setting_key, "")
    if option_username not in (push_username, username):
        message = f"the pull user is {option_username!r}, but {_USERNAME_VARIABLE} is {username!r}"
        raise SealiftError("--username", message, "Remove one of them.", code="conflicting-pull-credentials")

    new_settings = {options.USERNAME.setting_key: username, options.PASSWORD.setting_key: password}
    if push_username and options.PUSH_USERNAME.setting_key not in settings:
        new_settings[options.PUSH_USERNAME.setting_key] = push_username
        if push_password := settings.get(options.PASSWORD.setting_key):
            new_settings[options.PUSH_PASSWORD.setting_key] = push_password
    return settings | new_settings
