"""Checking that a machine's account may insert, and do nothing else."""

from fleet.errors import FleetError, UsageError
from fleet.formats.address import Credential, LoggerAddress
from fleet.store.client.collections import INSERTED
from fleet.store.client.connection import LoginRefused, connect


def check_if_reachable(address: LoggerAddress, credential: Credential) -> str:
    """For an install, which may happen off the VPN. Returns a note if the account could not be checked."""
    try:
        check_insert_only(address, credential)
    except LoginRefused as error:
        raise FleetError(
            f"The logger refuses the login of {credential.username}.", "Make a new one with `fleet logger enrol`."
        ) from error
    except UsageError:
        raise
    except FleetError as error:
        return f"The account was not checked, and events wait in the spool. {error.cause}"
    return ""


def check_insert_only(address: LoggerAddress, credential: Credential) -> None:
    """Every laptop's administrator can read this credential, so it may insert our documents and nothing more."""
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
