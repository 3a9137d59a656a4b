"""A set-up logger on a mongod of its own, for benchmarks and scripts, which have no fixtures."""

from contextlib import contextmanager
from typing import NamedTuple

from fleet.formats.address import LoggerAddress
from fleet.store.accounts import create_first_admin
from fleet.store.client.connection import Database
from fleet.store.login import open_as
from fleet.store.setup import set_up
from tests.support.clusters import Cluster, Server
from tests.support.trail import RETENTION_DAYS, write_config


class ScratchLogger(NamedTuple):
    db: Database
    address: LoggerAddress
    admin_uri: str
    server: Server


@contextmanager
def scratch_logger(folder):
    """Also writes a fleet.yaml that names it into `folder`."""
    with Server(folder / "mongod") as server:
        cluster = Cluster(server.host, "", [server])
        create_first_admin(cluster.address.uri, "admin", cluster.password)
        write_config(folder, cluster.address)
        with open_as(cluster.admin_uri, cluster.address) as db:
            set_up(db, RETENTION_DAYS)
            yield ScratchLogger(db, cluster.address, cluster.admin_uri, server)
