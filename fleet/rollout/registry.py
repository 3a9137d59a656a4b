"""Keeping the logger's registry and accounts in step with what a command finds on the hosts."""

from functools import cached_property

from fleet.config.compile import logger_address, policy_groups
from fleet.config.host import Host
from fleet.config.settings import Settings
from fleet.errors import FleetError
from fleet.formats.address import Credential
from fleet.formats.messages import Answer
from fleet.store.accounts import (
    create_machine_account,
    drop_account,
    drop_if_own,
    due_accounts,
    machine_accounts,
    mark_account_due,
    shared_credential,
)
from fleet.store.client.connection import Database
from fleet.store.registry import Machine, bind, list_machines, mark_uninstalled


class Registry:
    def __init__(self, db: Database, config: Settings) -> None:
        assert config.logger
        self._db, self._config, self._login_file = db, config, config.logger.login_file
        self.is_shared = config.logger.accounts == "shared"
        # Label -> the key that was confirmed last. A key that it replaced has the same time, so `bound` sorts last.
        self.machines: dict[str, Machine] = {
            machine.label: machine
            for machine in sorted(list_machines(db), key=lambda machine: (machine.state == "bound", machine.since))
            if machine.confirmed
        }
        # Label -> the accounts that were there before this command, and those that it has made.
        self._accounts = {} if self.is_shared else machine_accounts(db)
        self._due = set() if self.is_shared else due_accounts(db)
        self._made: dict[str, str] = {}
        self._labels: dict[str, str] = {}
        self._replaced: set[tuple[str, str]] = set()

    @cached_property
    def _shared(self) -> Credential:
        return shared_credential(logger_address(self._config), self._login_file)

    def needs_renewal(self, label: str) -> bool:
        """Whether the host needs a new credential: a rotation has yet to reach it, or its account is gone."""
        if label not in self.machines or self.machines[label].state != "bound":
            return False
        account = self.machines[label].account
        if self.is_shared:
            return account != self._shared.username
        return account in self._due or account not in self._accounts.get(label, [])

    def check_shared_account(self) -> None:
        """Raise now if machines share an account, and it is missing or has the wrong rights."""
        if self.is_shared:
            _ = self._shared

    def credential_for(self, label: str) -> Credential:
        if self.is_shared:
            return self._shared
        credential = create_machine_account(self._db, label)
        self._accounts.setdefault(label, []).append(credential.username)
        self._made[label] = credential.username
        return credential

    def drop_unused(self, label: str) -> None:
        """Drop the account that we made for a host on which nothing was installed."""
        if label in self._made:
            drop_account(self._db, self._made.pop(label))

    def confirm(self, host: Host, answer: Answer) -> None:
        """Bind the machine to its inventory host, and drop each account of that host that it does not hold."""
        facts = answer.machine
        if facts is None:
            # An installer that crashed may hold the new account, and one that could not read its state an old one.
            if answer.failure:
                self.drop_unused(host.name)
            return
        held = facts.account
        if (other := self._labels.setdefault(facts.id, host.name)) != host.name:
            raise FleetError(
                f"It has the identity of {other}: one machine is in the inventory twice, or one is a clone.",
                f"Remove one of the names, or run `fleet uninstall --limit {host.name}` and deploy again.",
            )
        bind(self._db, facts, host.name, policy_groups(self._config, host.groups))
        known = self._accounts.get(host.name, [])
        for account in [name for name in known if name != held]:
            drop_account(self._db, account)
            known.remove(account)
        if answer.before and answer.before.account not in (held, "") and not self.is_shared:
            self._replaced.add((host.name, answer.before.account))

    def drop_replaced(self) -> None:
        """Drop the accounts that another deploy made while ours ran, and that ours then replaced."""
        drop_if_own(self._db, self._replaced)
        self._replaced.clear()

    def mark_due(self, label: str) -> None:
        """Mark the host's accounts for rotation. They keep working until a deploy reaches it."""
        for account in self._accounts.get(label, []):
            mark_account_due(self._db, label, account)

    def forget(self, label: str, answer: Answer | None) -> None:
        """Drop an uninstalled host's accounts, and mark its key as uninstalled."""
        for account in self._accounts.pop(label, []):
            drop_account(self._db, account)
        if label in self.machines:
            mark_uninstalled(self._db, self.machines[label].id)
        # A host can name any key, so its answer counts only for a key that nobody has confirmed.
        for machine in list_machines(self._db, [answer.before.id]) if answer and answer.before else []:
            if not machine.confirmed:
                mark_uninstalled(self._db, machine.id)
