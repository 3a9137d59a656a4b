#!/bin/sh
# Installs cursor-fleet {{ version }}, release {{ release }}, on {{ system }}{{ " where it is installed already" if policy_only else "" }}. It holds no secret.
#   --credential-stdin  Read the logger's credential from stdin, instead of the file that the credential script leaves.
#   --force             Replace a newer install.
#   --root DIR          Try it out in a folder, without root.
# Exit status: 0 installed, 1 failed, 2 wrong use, 3 no credential yet.

{% include "common.sh" %}

platform=$(fleet_platform)
case $platform in
{% for payload in payloads %}
  {{ payload.pattern }}) runtime={{ payload.runtime }}{% if not policy_only %} sha256={{ payload.sha256 }} skip={{ payload.offset }} size={{ payload.size }}{% endif %} ;;
{% endfor %}
  *) fail 1 "This package is for {{ targets }}, and this machine is $platform." "Use the package for this system." ;;
esac

install_with() {
  {
    cat <<'END_OF_REQUEST'
{{ request }}
END_OF_REQUEST
    [ -z "$credential_stdin" ] || cat
  } | package "$code/runtimes/$1" install "$force"
}

{% if policy_only %}
if ! grep -qs "\"$runtime\"" "$code/installed.json" || [ ! -d "$code/runtimes/$runtime" ]; then
  fail 1 "This package holds only a policy, for the runtime $runtime, which is not installed here." \
    "Install the full package of cursor-fleet {{ version }}."
fi
install_with "$runtime"
{% else %}
# Beside a runtime that is there already, a fresh copy lets the installer repair whatever is damaged.
folder=$runtime
[ -d "$code/runtimes/$runtime" ] && folder=$runtime.fresh
rm -rf "$code/runtimes/$runtime.fresh"
[ -f "$0" ] || fail 2 "The script was piped to the shell, and cannot read its runtime." "Save it, and run the file."
tail -c +$((SIZE_OF_SCRIPT + skip + 1)) "$0" 2>/dev/null | head -c "$size" | fleet_unpack "$code" "$folder" "$sha256" ||
  fail 1 "The runtime could not be unpacked in $code." "Copy this file as binary, whole, and check that the disk has room."
install_with "$folder"
status=$?
# A copy that was refused, or has done its work, does not stay.
if ! grep -qs "\"$folder\"" "$code/installed.json" && [ ! "$code/current" -ef "$code/runtimes/$folder" ]; then
  rm -rf "${code:?}/runtimes/$folder"
fi
exit $status
{% endif %}
