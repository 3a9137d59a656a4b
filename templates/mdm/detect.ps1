# Intune's detection script for release {{ release }}. Intune wants exit status 0, some output, and nothing on stderr.
# A newer install counts, so that Intune does not keep offering an older package. A broken one does not: the package repairs it.
$ErrorActionPreference = 'Stop'
try {
    $installed = Get-Content -LiteralPath '{{ enterprise.windows.code }}\installed.json' -Raw | ConvertFrom-Json
    $same = $installed.release -eq '{{ release }}' -and $installed.runtime -eq '{{ payloads[0].runtime }}'
    $hooks = Get-Content -LiteralPath '{{ enterprise.windows.hooks_file }}' -Raw
    # It also reports the details that it could not read, which do not matter here.
    $service = Get-Service -Name '{{ windows_service }}' -ErrorAction Ignore
    $working = $service.Status -eq 'Running' -and $hooks -match '{{ windows_code.name }}.+hook\.py'
    if ($working -and ($same -or $installed.issued -gt {{ issued }})) {
        "cursor-fleet release $($installed.release)"
        exit 0
    }
    "Not detected: release $($installed.release), working: $working"
}
catch {
    "Not detected: $_"
}
exit 1
