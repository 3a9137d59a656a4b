"""One real mongod for each test process. Each test gets a database of its own in it."""

import resource
import secrets
from typing import NamedTuple

import pytest

from fleet.demo.mongod import start_mongod
from fleet.formats.address import LoggerAddress
from fleet.store.accounts import create_first_admin
from tests.support.ports import reserve_port

# A database keeps some 40 files open, by default for five minutes after it is dropped.
CLOSE_DROPPED_FILES_SOON = ["--syncdelay=5", "--setParameter=minSnapshotHistoryWindowInSeconds=0"]
OPEN_FILES = 10_000


class Mongod(NamedTuple):
    uri: str
    admin_uri: str


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    port, password = reserve_port(), secrets.token_hex(16)
    # mongod aborts at a plain user's usual limit. All else that the tests start keeps that limit.
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, most), most))
    process = start_mongod(tmp_path_factory.mktemp("mongod"), port, CLOSE_DROPPED_FILES_SOON)
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual, most))
    try:
        uri = f"mongodb://127.0.0.1:{port}/"
        create_first_admin(uri, "admin", password)
        yield Mongod(uri, f"mongodb://admin:{password}@127.0.0.1:{port}/")
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def logger_address(mongod):
    return LoggerAddress(mongod.uri, f"fleet_{secrets.token_hex(4)}", "")
