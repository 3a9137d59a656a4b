"""The two reference pages, made from the code. `python -m tests.reference` rewrites them."""

import json
import re
from pathlib import Path

import typer

from fleet.cli.main import COMMANDS, build_app
from fleet.config.schema import json_schema

DOCS = Path(__file__).parent.parent / "docs"

COMMANDS_OPENING = """# Commands

Exit status: 0 is good, 1 a finding or a failure, 2 wrong use or wrong configuration. Commands read `fleet.yaml` in the
current folder, or `--config FILE`. This page is what `--help` prints.
"""
CONFIGURATION_OPENING = """# fleet.yaml

`fleet init` writes a commented file, and `fleet.schema.json` for your editor. `fleet validate` checks it. An unknown
key is an error, paths are relative to the file, and the limit is 1 MB. See also [rules](rules.md), [hooks](hooks.md)
and [what is captured](privacy.md).

A command that makes a release checks the whole file. The others check only what they use, so a mistake in a rule, even
one that is not YAML, does not stop them. `fleet verify` reports it as a notice.

| Command | Checks |
|---|---|
| `events`, `sessions`, `stats`, `audit`, `machines`, `logger` | `logger`. `logger enrol` also checks `webhooks`. |
| `rollback`, `uninstall`, `logger rotate` | `logger`, `inventory` |
| `verify`, `dashboard` | `logger`, `inventory`, `verify` |
| `deploy --pending` | `logger`, `inventory`, `rollout` |
"""


def commands_page():
    root = typer.main.get_command(build_app(COMMANDS))
    return COMMANDS_OPENING + "".join(_help_of(root.commands[name], f"fleet {name}") for name in COMMANDS)


def subcommands_of(command):
    return {name: command.get_command(None, name) for name in getattr(command, "list_commands", lambda _: ())(None)}


def _help_of(command, name):
    if subcommands := subcommands_of(command):
        return "".join(_help_of(inner, f"{name} {word}") for word, inner in subcommands.items())
    context = command.context_class(command, info_name=name, terminal_width=116, max_content_width=116)
    lines = [line.rstrip() for line in command.get_help(context).splitlines() if not line.startswith("  --help")]
    return f"\n## {name}\n\n```text\n" + "\n".join(lines).removesuffix("\nOptions:").strip() + "\n```\n"


def configuration_page():
    schema = json_schema()
    sections = {"Top level": schema, **{name: schema["$defs"][name] for name in _in_order_of_use(schema, schema)}}
    return CONFIGURATION_OPENING + "".join(_table(name, section) for name, section in sections.items())


def _in_order_of_use(section, schema):
    names = re.findall(r"#/\$defs/(\w+)", json.dumps(section["properties"]))
    return [used for name in names for used in (name, *_in_order_of_use(schema["$defs"][name], schema))]


def _table(name, section):
    rows = [
        f"| `{key}` | {_type_of(spec)} | {_default_of(key, spec, section)} | {spec['description']} |\n"
        for key, spec in section["properties"].items()
    ]
    return (
        f"\n## {name}\n\n{section['description']}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n"
        + "".join(rows)
    )


def _default_of(key, spec, section):
    if key in section.get("required", ()):
        return "required"
    default = spec.get("default")
    return "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _type_of(spec):
    if "$ref" in spec:
        name = spec["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if values := spec.get("enum") or ("const" in spec and [spec["const"]]):
        return "event" if "preToolUse" in values else ", ".join(f"`{value}`" for value in values)
    if "anyOf" in spec:
        return " or ".join(_type_of(option) for option in spec["anyOf"] if option.get("type") != "null")
    if spec["type"] == "array":
        return f"list of {_type_of(spec['items'])}"
    if spec["type"] == "object" and isinstance(values := spec.get("additionalProperties"), dict):
        return f"map from {_type_of({'type': 'name', **spec.get('propertyNames', {})})} to {_type_of(values)}"
    return {"string": "text", "object": "map"}.get(spec["type"], spec["type"])


PAGES = {"commands.md": commands_page, "configuration.md": configuration_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        (DOCS / file).write_text(page(), encoding="utf-8")
