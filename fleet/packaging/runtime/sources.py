"""Our own files in a runtime. The workstation's packages stay out, so changing them redeploys nothing."""

from pathlib import Path

from fleet.packaging.runtime.inline import inline_constants
from fleet.resources import PACKAGE, TEMPLATES

# A runtime holds these packages whole, and the few modules at the top of `fleet`.
MACHINE_PACKAGES = ("agents", "formats", "machine", "policy", "store/client", "terminal")


def machine_sources() -> dict[str, bytes]:
    """Path under the `fleet` package -> content."""
    code = [path for package in MACHINE_PACKAGES for path in _files(PACKAGE / package)]
    code += [(PACKAGE / package).with_name("__init__.py") for package in MACHINE_PACKAGES]
    code += PACKAGE.glob("[a-z]*.py")
    paths = {path.relative_to(PACKAGE): path for path in code}
    paths |= {path.relative_to(TEMPLATES.parent): path for path in _files(TEMPLATES / "service")}
    sources = dict(sorted((name.as_posix(), _read(path)) for name, path in paths.items()))
    return sources | {name: inline_constants(sources[name]) for name in sources if name.startswith("machine/hook/")}


def _files(folder: Path) -> list[Path]:
    """The files under `folder`, without bytecode or what editors and file managers leave."""
    return [path for path in folder.rglob("[!.]*[!~]") if path.is_file() and path.parent.name != "__pycache__"]


def _read(path: Path) -> bytes:
    # Git for Windows checks text out with CRLF.
    return path.read_bytes().replace(b"\r\n", b"\n")
