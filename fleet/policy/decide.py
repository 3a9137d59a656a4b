"""From an event to allow, ask or deny."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.payload import Payload
from fleet.formats.outcome import Permission
from fleet.formats.policy import PolicySettings, Rule, RuleAction
from fleet.policy.attempt import TOOL_KINDS, Attempt, Kind, is_guarded
from fleet.policy.decision import Caller, Decision, Hit
from fleet.policy.rules.built_in import GUARDS
from fleet.policy.rules.catalog import BUILT_IN
from fleet.policy.rules.clues import clues_in
from fleet.policy.rules.custom import custom_guard
from fleet.policy.rules.guard import Guard
from fleet.policy.rules.regexes import Regexes
from fleet.policy.shell.session import Dialect

MAX_MATCHED = 500

_NO_DETOUR = "Do not try to get the same result another way."


class LoadedRule(NamedTuple):
    id: str
    action: RuleAction
    guard: Guard
    message: str
    advice: str
    exempt_users: frozenset[str]


class Policy(NamedTuple):
    enforces: bool
    rules: list[LoadedRule]
    by_kind: dict[Kind, list[LoadedRule]]
    # The clues of all the rules, each once.
    clues: list[str]


class _Match(NamedTuple):
    rule: LoadedRule
    matched: str
    # Set when the rule could not be checked: why, and what to do about it.
    obstacle: str = ""


def load_policy(settings: PolicySettings) -> Policy:
    return policy_of(settings.rules, enforces=settings.mode == "enforce")


def policy_of(compiled_rules: list[Rule], *, enforces: bool = True) -> Policy:
    regexes = Regexes()
    rules = [_load_rule(rule, regexes) for rule in compiled_rules]
    by_kind = {kind: [rule for rule in rules if kind in rule.guard.kinds] for kind in get_args(Kind)}
    clues = {clue for rule in rules for group in rule.guard.clues or () for clue in group}
    return Policy(enforces, rules, by_kind, sorted(clues))


def _load_rule(rule: Rule, regexes: Regexes) -> LoadedRule:
    if rule.use:
        built_in = BUILT_IN[rule.use]
        guard, message, advice = GUARDS[rule.use](rule), built_in.message, built_in.advice
    else:
        guard, message, advice = custom_guard(rule, regexes), "Your organization restricts this action.", ""
    if rule.message:
        message, advice = rule.message, ""
    exempt = frozenset(map(_account, rule.exempt_users or ()))
    return LoadedRule(rule.id, rule.action, guard, message, rule.agent_message or advice, exempt)


def _account(user: str) -> str:
    return user.rpartition("\\")[2].lower()


def decide(
    policy: Policy, payload: Payload, caller: Caller, *, enforce: bool = True, shell: Dialect | None = None
) -> Decision:
    """With `enforce` off, as during a pause, the hits are reported and nothing is stopped. A hook knows no `shell`."""
    if not is_guarded(payload.event):
        return Decision()
    matches = sorted(_matches(policy, Attempt(payload, caller), shell), key=_precedence)
    hits = tuple(Hit(match.rule.id, match.rule.action, _shortened(match.matched)) for match in matches)
    if not matches or not enforce or not policy.enforces or matches[0].rule.action == "monitor":
        return Decision("allow", hits)
    # Cursor would let an `ask` through where it does not enforce one.
    asks = matches[0].rule.action == "ask" and "ask" in EVENTS[payload.event].enforces
    permission: Permission = "ask" if asks else "deny"
    return Decision(permission, hits, *_messages(matches[0], permission))


def _precedence(match: _Match) -> tuple[int, bool]:
    return -get_args(RuleAction).index(match.rule.action), bool(match.obstacle)


def _matches(policy: Policy, attempt: Attempt, shell: Dialect | None) -> Iterator[_Match]:
    lost = attempt.lost_fields()
    rules = policy.by_kind[attempt.kind]
    if "tool_name" in lost and attempt.payload.event == "preToolUse":
        rules = [rule for rule in policy.rules if rule.guard.kinds & TOOL_KINDS]
    if attempt.command and any(rule.guard.clues for rule in rules):
        # When the service is down, each hook pays for its own imports.
        from fleet.policy.shell.reading import analyse

        attempt.findings = analyse(attempt.command, attempt.place, shell)
    limit = attempt.findings.passed_limit
    clues = clues_in(attempt.command, policy.clues) if limit else set()
    user = _account(attempt.caller.user)
    for rule in rules:
        if user in rule.exempt_users:
            continue
        if matched := rule.guard.check(attempt):
            yield _Match(rule, matched)
        elif lost and (missing := ", ".join(sorted(lost & rule.guard.needs))):
            obstacle = f"Cursor's message to the hook arrived damaged, without its {missing}. Try again."
            yield _Match(rule, f"(unreadable: {missing})", obstacle)
        elif limit and rule.guard.clues and not any(map(clues.isdisjoint, rule.guard.clues)):
            obstacle = f"The command is too large to check: {limit}. Split it into smaller commands."
            yield _Match(rule, f"(unchecked: {limit})", obstacle)


def _shortened(matched: str) -> str:
    return matched if len(matched) <= MAX_MATCHED else matched[:MAX_MATCHED] + "..."


def _messages(match: _Match, permission: Permission) -> tuple[str, str]:
    """For the developer and for the agent. Neither repeats what matched, which may hold a secret."""
    rule = match.rule
    verdict = "Needs approval under" if permission == "ask" else "Blocked by"
    message = f"{verdict} your organization's rule {rule.id}. {match.obstacle or rule.message}"
    if match.obstacle:
        return message, message
    if permission == "deny" and rule.action == "ask":
        message += " The rule asks for approval, which Cursor can do only for a shell command."
        return message, f"{message} Run it as one, or leave it to the developer."
    return message, " ".join(filter(None, (message, rule.advice, _NO_DETOUR)))
