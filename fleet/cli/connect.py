"""The logger that fleet.yaml names, opened with this workstation's login."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleet.config.compile import logger_address
from fleet.config.settings import Settings
from fleet.store.client.connection import Database
from fleet.store.login import open_logger


@contextmanager
def logger_of(config: Settings) -> Iterator[Database]:
    with open_logger(logger_address(config), login_file_of(config)) as db:
        yield db


def login_file_of(config: Settings) -> Path | None:
    return config.logger.login_file if config.logger else None
