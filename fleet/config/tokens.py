"""The webhooks' tokens, which fleet.yaml never holds: from the environment, the workstation's keyring, or a prompt."""

import functools
import os
from collections.abc import Callable, Iterable

from fleet.errors import UsageError
from fleet.formats.release import Release

KEYRING_SERVICE = "cursor-fleet-webhook"


def token_variable(webhook: str) -> str:
    return f"FLEET_TOKEN_{webhook.upper().replace('-', '_')}"


def webhook_tokens(release: Release) -> dict[str, str]:
    """Webhook name -> FLEET_TOKEN_<NAME>. A machine keeps the token that it has where none is given."""
    return given_tokens(webhook.name for webhook in release.webhooks if webhook.token)


def given_tokens(names: Iterable[str]) -> dict[str, str]:
    return {name: token for name in names if (token := os.environ.get(token_variable(name)))}


def token_source(
    ask: Callable[[str], str] | None, *, again: bool = False, optional: bool = False
) -> Callable[[Release], dict[str, str]]:
    """A function that gives a release's tokens. One that it must `ask` for is saved in the keyring.

    `again` ignores the saved tokens. If `optional`, none is asked for, and any may be missing.
    """

    @functools.cache
    def saved_or_asked(name: str, url: str) -> str:
        import keyring

        # With the URL, so that a token never goes to another address than the one it was given for.
        entry = f"{name} {url}"
        variable = token_variable(name)
        try:
            token = None if again else keyring.get_password(KEYRING_SERVICE, entry)
            if not token and ask and not optional and (token := ask(f"Token of the webhook {name}: ").strip()):
                keyring.set_password(KEYRING_SERVICE, entry, token)
        except UsageError:
            raise
        except Exception as error:  # Backends let D-Bus errors through.
            if optional:
                return ""
            cause = f"The webhook {name} needs a token, and this workstation's keyring is missing or locked."
            raise UsageError(cause, f"Set {variable}.") from error
        if not token and not optional:
            raise UsageError(f"The webhook {name} needs a token.", f"Set {variable}, or deploy once from a terminal.")
        return token or ""

    def tokens_of(release: Release) -> dict[str, str]:
        given = webhook_tokens(release)
        wanted = [webhook for webhook in release.webhooks if webhook.token and webhook.name not in given]
        return given | {hook.name: token for hook in wanted if (token := saved_or_asked(hook.name, hook.url))}

    return tokens_of
