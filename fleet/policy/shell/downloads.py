"""Programs that fetch from the network: the files that they send, and those that they save."""

from fleet.policy.findings import Call
from fleet.policy.paths import UNKNOWN, base_name
from fleet.policy.shell.options import Options, Parameters
from fleet.policy.shell.state import DOWNLOAD, ShellState

_CURL_SENDS = "-d --data --data-binary --data-urlencode --json -F --form -H --header"
_CURL_VALUED = f"{_CURL_SENDS} -T --upload-file -o --output --output-dir -X -u -A -b -e -w -m"
_WGET_VALUED = "-O --output-document -P --directory-prefix --post-file --body-file"
_VERIFYING = {"-c", "--check", "--verify", "verify-blob", "-Vm"}


def save_download(state: ShellState, path: str, source: str) -> None:
    state.access("write", path, source)
    state.write_file(path, DOWNLOAD)


def _names_of(urls: list[str]) -> list[str]:
    return [base_name(url.partition("?")[0]) for url in urls if "/" in url]


def _save_in(state: ShellState, folders: list[str], names: list[str], source: str) -> None:
    for name in names:
        save_download(state, "/".join([*folders[-1:], name]), source)


def _curl(state: ShellState, call: Call) -> str:
    options = Options(call.args, _CURL_VALUED)
    sent = options.values("-T --upload-file")
    for value in options.values(_CURL_SENDS):
        before, at, path = value.partition("@")
        if at and (not before or before.endswith("=")):
            sent.append(path.partition(";")[0])
    sent += (url.removeprefix("file://") for url in options.operands if url.startswith("file://"))
    for path in sent:
        state.access("read", path, call.source)
    names = options.values("-o --output") + _names_of(options.operands) * options.has("-O --remote-name")
    _save_in(state, options.values("--output-dir"), names, call.source)
    return DOWNLOAD


def _wget(state: ShellState, call: Call) -> str:
    options = Options(call.args, _WGET_VALUED)
    for path in options.values("--post-file --body-file"):
        state.access("read", path, call.source)
    if names := options.values("-O --output-document"):
        _save_in(state, [], names, call.source)
    else:
        _save_in(state, options.values("-P --directory-prefix"), _names_of(options.operands), call.source)
    return DOWNLOAD


def _web_request(state: ShellState, call: Call) -> str:
    parameters = Parameters(call.args, "outfile infile uri")
    for path in parameters.values("infile"):
        state.access("read", path, call.source)
    _save_in(state, [], parameters.values("outfile"), call.source)
    return DOWNLOAD


def _verify(state: ShellState, call: Call) -> None:
    """A download that is checked against a hash or a signature is no longer run unseen."""
    if call.program == "get-filehash" or not _VERIFYING.isdisjoint(call.args):
        state.budget.steps.spend(len(state.files))
        state.files.update({path: UNKNOWN for path, text in state.files.items() if DOWNLOAD in text})


HANDLERS = {
    "curl": _curl,
    "wget wget2": _wget,
    "invoke-webrequest iwr invoke-restmethod irm": _web_request,
    "fetch http https xh": lambda _, __: DOWNLOAD,
    "sha256sum sha512sum shasum gpg cosign minisign get-filehash": _verify,
}
