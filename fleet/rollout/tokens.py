"""The webhooks' tokens, which the admin gives in the environment and each machine keeps in its keyring."""

import os

from fleet.formats.release import Release


def token_variable(webhook: str) -> str:
    return f"FLEET_TOKEN_{webhook.upper().replace('-', '_')}"


def webhook_tokens(release: Release) -> dict[str, str]:
    """Webhook name -> FLEET_TOKEN_<NAME>. A machine keeps the token that it has where none is given."""
    names = [webhook.name for webhook in release.webhooks if webhook.token]
    return {name: token for name in names if (token := os.environ.get(token_variable(name)))}
