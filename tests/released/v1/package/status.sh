#!/bin/sh
# Prints one line: "Healthy", "Failing" with the checks at fault, or "Not installed".
# It exits 0 only when healthy.

# Finds, checks and unpacks a runtime on Linux and macOS. All else is the installer's job.
# Plain POSIX sh with no backslash, so that it survives any login shell's quoting.

# Prints the system and the CPU. Under Rosetta, uname takes an Apple silicon Mac for an Intel one.
fleet_platform() {
  if [ "$(/usr/sbin/sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ]; then
    echo "Darwin arm64"
  else
    uname -sm
  fi
}

# fleet_code_folder [SANDBOX ROOT]
fleet_code_folder() {
  if [ -z "${1:-}" ] && [ "$(uname -s)" = Darwin ]; then
    echo /Library/CursorFleet
  else
    echo "${1:-}/opt/cursor-fleet"
  fi
}

fleet_sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d " " -f 1
}

# fleet_unpack CODE_FOLDER RUNTIME_ID SHA256, with the .tar.gz on stdin.
# The runtime appears whole or not at all, even when the upload is cut or two run at once.
fleet_unpack() (
  umask 022
  mkdir -p "$1/runtimes" && staging=$(mktemp -d "$1/runtimes/.upload.XXXXXX") || exit 1
  trap 'rm -rf "$staging"' EXIT
  trap "exit 1" HUP INT PIPE TERM
  cat > "$staging/archive" || exit 1
  if [ "$(fleet_sha256 < "$staging/archive")" != "$3" ]; then
    echo "The runtime does not have the expected SHA-256, so it was not unpacked." >&2
    exit 1
  fi
  mkdir "$staging/$2" && tar -xozf "$staging/archive" -C "$staging/$2" || exit 1
  mv "$staging/$2" "$1/runtimes/" 2>/dev/null || [ -d "$1/runtimes/$2" ]
)

PATH=/usr/bin:/bin:/usr/sbin:/sbin:$PATH

# fail STATUS CAUSE FIX
fail() {
  printf 'Error: %s\nFix: %s\n' "$2" "$3" >&2
  exit "$1"
}

# Jamf passes the mount point, the computer's name and the user's, and then its own parameters, empty ones too.
[ "${1:-}" = / ] && [ $# -ge 3 ] && shift 3
root='' force='' credential_stdin=''
while [ $# -gt 0 ]; do
  case $1 in
    '') ;;
    --force) force=--force ;;
    --credential-stdin) credential_stdin=1 ;;
    --root)
      root=$(cd "${2:-}" 2>/dev/null && [ -n "${2:-}" ] && pwd -P) || fail 2 "--root is no folder." "Create it first."
      shift ;;
    -h | --help) sed -n '2,/^$/s/^# \{0,1\}//p;/^$/q' "$0"; exit ;;
    # It is not shown, in case it is a secret.
    *) fail 2 "An argument is not one of this script's options. A credential is never an argument." "See --help." ;;
  esac
  shift
done
[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail 1 "This script needs root." "Run it from the MDM, or with sudo."
code=$(fleet_code_folder "$root")

# package RUNTIME_FOLDER VERB [--force]
package() {
  "$1/bin/python3" -I "$1/launch.py" package "$2" ${3:+"$3"}
}

if [ -e "$code/installed.json" ] || [ -L "$code/current" ]; then
  line=$(package "$code/current" status 2>/dev/null)
else
  line="Not installed"
fi
echo "${line:-Failing (runtime)}"
[ "${line%% *}" = Healthy ]
