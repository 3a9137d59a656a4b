"""The flags by which Ansible users say how to log in, for every command that reaches the hosts."""

import functools
import getpass
import inspect
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from fleet.errors import UsageError
from fleet.rollout.ansible.command import Access
from fleet.terminal.output import say


def _option(*names: str, help: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Ansible", show_default=False, **more)


def _file(*names: str, help: str) -> Any:
    return _option(*names, help=help, exists=True, dir_okay=False, metavar="FILE")


def ask_password(prompt: str) -> str:
    """From the terminal, or else a line of stdin."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return getpass.getpass(prompt)
    except EOFError:
        raise UsageError(
            f"Nobody answered the prompt {prompt.strip()!r}.", "Use a terminal, or a password file."
        ) from None


def _access(
    user: Annotated[str | None, _option("--user", "-u", help="Log in as this user.")] = None,
    private_key: Annotated[Path | None, _file("--private-key", "--key-file", help="The SSH key.")] = None,
    ask_pass: Annotated[bool, _option("--ask-pass", "-k", help="Ask for the SSH password.")] = False,
    ask_become_pass: Annotated[bool, _option("--ask-become-pass", "-K", help="Ask for the sudo password.")] = False,
    become_password_file: Annotated[
        Path | None, _file("--become-password-file", help="Holds the sudo password.")
    ] = None,
    ask_vault_pass: Annotated[bool, _option("--ask-vault-pass", "-J", help="Ask for the Vault password.")] = False,
    vault_password_file: Annotated[
        Path | None, _file("--vault-password-file", help="Holds the Vault password.")
    ] = None,
    vault_id: Annotated[
        list[str] | None, _option("--vault-id", metavar="LABEL@SOURCE", help="A Vault identity.")
    ] = None,
    timeout: Annotated[
        int | None, _option("--timeout", "-T", metavar="SECONDS", help="Wait this long to connect.")
    ] = None,
    verbose: Annotated[int, _option("--verbose", "-v", count=True, help="Show Ansible's output; repeat for more.")] = 0,
) -> Access:
    files = {"private-key": private_key, "become-password-file": become_password_file}
    files["vault-password-file"] = vault_password_file
    switches = {"ask-pass": ask_pass, "ask-become-pass": ask_become_pass, "ask-vault-pass": ask_vault_pass}
    flags = [f"--{name}={os.path.abspath(path)}" for name, path in files.items() if path]
    flags += [f"--{name}={value}" for name, value in {"user": user, "timeout": timeout}.items() if value]
    flags += [f"--{name}" for name, is_on in switches.items() if is_on]
    flags += [f"--vault-id={identity}" for identity in vault_id or []] + ["--verbose"] * verbose
    return Access(tuple(flags), ask_password, functools.partial(say, err=True) if verbose else None)


def with_access(command: Callable[..., None]) -> Callable[..., None]:
    """Offers the flags in place of the command's parameter `access`, which then gets their value."""
    flags = inspect.signature(_access).parameters
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "access"]

    def run(**arguments: Any) -> None:
        command(access=_access(**{name: arguments.pop(name) for name in flags}), **arguments)

    parameters = [*own, *flags.values()]
    run.__doc__, run.__name__ = command.__doc__, command.__name__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
