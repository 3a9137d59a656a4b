"""The names under which a machine stores its secrets."""

from fleet.formats.release import Release

SIGNING_KEY = "signing-key"
LOGGER = "logger"


def token_name(webhook: str) -> str:
    return f"token:{webhook}"


def wanted_secrets(release: Release | None) -> list[str]:
    tokens = [token_name(webhook.name) for webhook in release.webhooks if webhook.token] if release else []
    return [SIGNING_KEY, *([LOGGER] if release and release.logger else []), *tokens]
