"""runtime.json, at the top of each runtime: what it is made of."""

from msgspec import Struct

MANIFEST = "runtime.json"
MANIFEST_FORMAT = 1


class Component(Struct, frozen=True):
    name: str
    version: str = ""
    licence: str = ""
    # conda or wheel.
    source: str = ""
    sha256: list[str] = []


class Manifest(Struct, frozen=True, kw_only=True, tag_field="format", tag=MANIFEST_FORMAT):
    id: str = ""
    target: str = ""
    # Of fleet.
    version: str = ""
    components: list[Component] = []
    # Path -> SHA-256.
    files: dict[str, str]
