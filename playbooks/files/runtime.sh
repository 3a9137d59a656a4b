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

# fleet_code_folder SANDBOX_ROOT LINUX_FOLDER MACOS_FOLDER
# The root is empty for a real install. A sandbox has Linux paths on either system.
fleet_code_folder() {
  if [ -z "$1" ] && [ "$(uname -s)" = Darwin ]; then
    echo "$3"
  else
    echo "$1$2"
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
