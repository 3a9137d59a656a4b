"""A project's hooks need a runtime and a service on the machine. Any install serves."""

from msgspec.structs import replace

from fleet.config.compile import compile_release
from fleet.config.load import default_config
from fleet.errors import FleetError
from fleet.formats.release import with_id
from fleet.machine.installed import release_in
from fleet.machine.layout import layout_for


def ensure_runner() -> list[str]:
    """Where there is none, make a user install that registers no event, so that other projects stay unlogged.

    Its release is the starter one. A repository must not choose where the developer's trail is sent.
    """
    user = layout_for(scope="user")
    if any(layout.release_file.exists() for layout in (layout_for(), user)):
        return []
    from fleet.rollout import local

    release = with_id(replace(compile_release(default_config()), events=[]))
    local.require_rights(user)
    answer = local.ask_installer(user, local.install_request(release, local.default_label(user), []))
    if failure := answer.failure:
        raise FleetError(failure.cause, failure.fix)
    return [f"installed the runtime and your own service in {user.code}"]


def has_bare_runner() -> bool:
    release = release_in(layout_for(scope="user").release_file)
    return release is not None and not release.events
