"""Reading fleet.yaml: whole, or only the sections that a command uses."""

import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fleet.config.hooks import Webhook
from fleet.config.logger import Logger
from fleet.config.schema import Config, Rollout, Verify
from fleet.errors import UsageError
from fleet.spelling import suggestion

DEFAULT_NAME = "fleet.yaml"
MAX_BYTES = 1024 * 1024


def load_config(path: Path | None, *, required: bool = True) -> Config:
    """All of the file, checked. For a command that makes a release."""
    return load_settings(path, required=required).whole()


def load_settings(path: Path | None, *, required: bool = True) -> "ConfigFile":
    """`path`, or fleet.yaml in the current folder. Where that is absent and not `required`, the defaults."""
    file = path or Path(DEFAULT_NAME)
    if path is None and not file.exists():
        if Path("fleet.yml").exists():
            raise UsageError("There is a fleet.yml here, but no fleet.yaml.", "Rename it, or pass --config fleet.yml.")
        if required:
            raise UsageError(f"There is no fleet.yaml in {Path.cwd()}.", "Run `fleet init`, or pass --config FILE.")
        return ConfigFile(file, b"version: 1")
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.", "Check the path, or run `fleet init`.") from error
    if len(content) > MAX_BYTES:
        raise UsageError(f"{file} is over 1 MB, far more than a configuration needs.", "Check the path.")
    return ConfigFile(file, content)


def default_config() -> Config:
    return Config.model_validate({"version": 1}, context={"folder": Path.cwd()})


class ConfigFile:
    """The `Settings` in a file. A section is checked when it is first used, and a mistake in another does not count."""

    def __init__(self, file: Path, content: bytes) -> None:
        self._file, self._content = file, content
        self.folder = file.absolute().parent

    def whole(self) -> Config:
        return self._whole

    @cached_property
    def logger(self) -> Logger | None:
        return self._only("logger").logger

    @cached_property
    def inventory(self) -> str:
        return self._only("inventory").inventory

    @cached_property
    def names_inventory(self) -> bool:
        return self._only("inventory").names_inventory

    @cached_property
    def rollout(self) -> Rollout:
        return self._only("rollout").rollout

    @cached_property
    def verify(self) -> Verify:
        return self._only("verify").verify

    @cached_property
    def webhooks(self) -> list[Webhook]:
        return self._only("webhooks").webhooks

    @cached_property
    def forks(self) -> int:
        """It only sets the pace, so the default will do where `rollout` has a mistake."""
        try:
            return self.rollout.forks
        except UsageError:
            return Rollout().forks

    @cached_property
    def groups(self) -> list[str]:
        try:
            groups = self._section("groups")[0].get("groups")
        except UsageError:
            # Not YAML: the names are the keys that are indented like the first.
            text = _lines_of(self._content, ["groups"]).decode(errors="replace")
            keys = re.findall(r"""(?m)^( +)["']?([\w.-]+)["']?:""", text)
            return [name for indent, name in keys if indent == keys[0][0]]
        return [name for name in groups if isinstance(name, str)] if isinstance(groups, dict) else []

    @cached_property
    def _document(self) -> Any:
        return parse_yaml(self._file, self._content)

    @cached_property
    def _whole(self) -> Config:
        return self._checked(self._document, self._content)

    def _only(self, key: str) -> Config:
        return self._checked(*self._section(key))

    def _section(self, key: str) -> tuple[dict[Any, Any], bytes]:
        """`version` and the section `key`, unchecked, and the text that they were read from."""
        content = self._content
        try:
            document = self._document
        except UsageError:
            content = _lines_of(content, _keys_for(key, _top_keys(content)))
            document = parse_yaml(self._file, content)
            is_hidden = key not in document and re.search(rb"(?m)^[^#\w\n]*%b\W*:" % key.encode(), self._content)
            if "version" not in document or is_hidden:
                raise
        if not isinstance(document, dict):
            self._checked(document, content)
        return {name: document[name] for name in _keys_for(key, document)}, content

    def _checked(self, document: Any, content: bytes) -> Config:
        try:
            return Config.model_validate(document, context={"folder": self.folder})
        except ValidationError as error:
            from fleet.config.mistakes import schema_mistakes

            # Not chained: pydantic's own message quotes values, and one may be a password.
            raise schema_mistakes(self._file, content, error) from None


def _keys_for(section: str, present: Collection[Any]) -> list[Any]:
    """The top-level keys to check. A misspelling of an absent section is one, or its defaults would silently apply."""
    known = Config.model_fields
    unknown = [] if section in present else [name for name in present if name not in known]
    misspelt = [name for name in unknown if suggestion(name, known) == suggestion(section, known)]
    return [name for name in ("version", section) if name in present] + misspelt


_TOP_KEY = re.compile(rb"""(?m)^(?:\xef\xbb\xbf)?["']?(\w+)["']? *:""")


def _top_keys(content: bytes) -> list[str]:
    return [name.decode() for name in _TOP_KEY.findall(content)]


def _lines_of(content: bytes, sections: list[str]) -> bytes:
    """A file that is not YAML as a whole, with all but these top-level sections blanked. Lines keep their numbers."""
    lines, is_kept = [], False
    for line in content.splitlines():
        if key := _TOP_KEY.match(line):
            is_kept = key[1].decode() in sections
        lines.append(line if is_kept else b"")
    return b"\n".join(lines)


def parse_yaml(file: Path, content: bytes) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        data = YAML(typ="safe", pure=True).load(content)
    except (YAMLError, ValueError, RecursionError) as error:
        from fleet.config.mistakes import syntax_mistake

        raise syntax_mistake(file, content, error) from None
    return {} if data is None else data
