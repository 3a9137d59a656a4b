"""What a command that sends no new policy may read of fleet.yaml, so that a mistake in a rule cannot stop it."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from fleet.config.hooks import Webhook
from fleet.config.logger import Logger
from fleet.config.schema import Config, Rollout, Verify


class Settings(Protocol):
    """A `Config`, or a `ConfigFile`, which checks each of these when it is first used and raises UsageError."""

    @property
    def folder(self) -> Path: ...

    @property
    def logger(self) -> Logger | None: ...

    @property
    def inventory(self) -> str: ...

    @property
    def names_inventory(self) -> bool: ...

    @property
    def forks(self) -> int: ...

    @property
    def rollout(self) -> Rollout: ...

    @property
    def verify(self) -> Verify: ...

    @property
    def webhooks(self) -> list[Webhook]: ...

    @property
    def groups(self) -> Collection[str]:
        """Only their names."""

    def whole(self) -> Config:
        """The only way to the policy. Raises UsageError for a mistake anywhere in the file."""
