"""Deciding as the hook does, with rules written as in fleet.yaml."""

from pathlib import Path

from fleet.agents.adapter import Example
from fleet.agents.cursor.actions import action_of
from fleet.agents.cursor.samples import example_payload
from fleet.agents.registry import KNOWN_TOOLS
from fleet.config.rules import Rule, compile_rule
from fleet.policy.callers import CALLERS
from fleet.policy.decide import decide, policy_of
from fleet.policy.rules.catalog import BUILT_IN


def policy_with(*rules, enforces=True):
    return policy_of([compile_rule(Rule.model_validate(rule)) for rule in rules], KNOWN_TOOLS, enforces=enforces)


BUILT_IN_RULES = [{"use": use, **({"allow": ["github"]} if use == "mcp-allowlist" else {})} for use in BUILT_IN]
EVERY_BUILT_IN = policy_with(*BUILT_IN_RULES)


def decision(action, policy=EVERY_BUILT_IN, os="linux", **fields):
    """`action` is a command, or an example as in fleet.yaml. The workspace is ~/project."""
    caller = CALLERS[os]
    payload = example_payload(
        Example(action) if isinstance(action, str) else Example(**action), f"{caller.home}/project"
    )
    payload.fields.update(fields)
    return decide(policy, action_of(payload), caller)


def rules_hit(action, policy=EVERY_BUILT_IN, os="linux", **fields):
    return [hit.rule for hit in decision(action, policy, os, **fields).hits]


def commands(name):
    """The model-labelled commands in commands/<name>.txt: one a line, with ⏎ for a newline. They are never run."""
    lines = (Path(__file__).parent / "commands" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines if not line.startswith("## ")]
