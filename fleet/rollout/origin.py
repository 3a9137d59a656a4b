"""Comparing a deploy with those that it would replace, before it changes anything."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from fleet.health.desired import DesiredState
from fleet.rollout.checkout import commit_order, origin_of
from fleet.rollout.plan.goal import Goal
from fleet.rollout.plan.origin import (
    doubts,
    is_replaced_build,
    reasons_to_refuse,
    same_build,
    standing_version,
    unknown_origin,
)
from fleet.rollout.push import Push
from fleet.store.deploys import Origin, read_origin
from fleet.store.desired import Version
from fleet.store.login import login_name


class Comparison(NamedTuple):
    origin: Origin
    # Why it provably goes back, and why it may.
    refusals: list[str]
    doubts: list[str]
    # Releases that stay as they are, and whose recorded origin says more than ours would.
    keep_origin: set[str]


def compare_with_deployed(push: Push, desired: DesiredState, goals: Mapping[str, Goal]) -> Comparison:
    context, folder = push.context, push.context.config.folder
    ours = origin_of(folder, login_name(push.db), max((goal.issued for goal in goals.values()), default=0))
    found, unrecorded = Comparison(ours, [], [], set()), []

    @functools.cache
    def origin(release: str, runtimes: frozenset[tuple[str, str]]) -> Origin | None:
        return read_origin(push.db, Version(release, dict(runtimes)))

    choices = {host: chosen for host in goals if (chosen := context.choice_of(host, desired))}
    for host in {(choices[host].profile, goals[host].release.id): host for host in choices}.values():
        chosen, goal, standing = choices[host], goals[host], standing_version(choices[host])
        is_same_build = same_build(goal.runtimes, standing)
        is_unchanged = is_same_build and standing.release == goal.release.id
        theirs = origin(standing.release, frozenset(standing.runtimes.items()))
        if theirs is None:
            unrecorded += [] if is_unchanged else [chosen]
            continue
        order = commit_order(folder, ours, theirs)
        if is_unchanged:
            if order == "older" or not ours.commit:
                found.keep_origin.add(goal.release.id)
            continue
        found.refusals.extend(
            reasons_to_refuse(ours, theirs, order, is_replaced_build=is_replaced_build(goal.runtimes, chosen))
        )
        found.doubts.extend(doubts(ours, theirs, order, is_same_build=is_same_build))
    if unrecorded:
        found.doubts.append(unknown_origin(unrecorded))
    return found._replace(refusals=[*dict.fromkeys(found.refusals)], doubts=[*dict.fromkeys(found.doubts)])
