"""Checking that a machine's account may insert, and do nothing else."""

from fleet.errors import UsageError
from fleet.formats.address import Credential, LoggerAddress
from fleet.store.client.collections import INSERTED
from fleet.store.client.connection import connect


def check_insert_only(address: LoggerAddress, credential: Credential) -> None:
    """Raise unless the account can insert our documents and nothing more: a laptop's administrator can read it."""
    with connect(address, credential) as db:
        rights = db.command("connectionStatus", showPrivileges=True)["authInfo"].get("authenticatedUserPrivileges", [])
    database, name = address.database, credential.username
    fix = f"Give it one role, whose only action is insert, on {', '.join(f'{database}.{c}' for c in INSERTED)}."
    allowed = [{"db": database, "collection": collection} for collection in INSERTED]
    if extra := sorted({action for right in rights for action in right["actions"]} - {"insert"}):
        shown = sorted(extra, key=lambda action: action not in ("find", "remove", "update"))[:6]
        raise UsageError(f"The account {name} can do more than insert: {', '.join(shown)}.", fix)
    # With insert on the whole database, it could approve its own key.
    if any(right["resource"] not in allowed for right in rights):
        raise UsageError(f"The account {name} can insert into collections that are not the machines'.", fix)
    granted = [right["resource"] for right in rights]
    if lacking := [resource["collection"] for resource in allowed if resource not in granted]:
        raise UsageError(f"The account {name} cannot insert into {', '.join(lacking)}.", fix)
