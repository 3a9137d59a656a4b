<#
.SYNOPSIS
Gives a machine its credential for the logger. THIS SCRIPT HOLDS A SECRET: keep it only in the MDM.
Run it as SYSTEM before the package. On a machine that has fleet, it replaces the credential.
#>
[CmdletBinding(PositionalBinding = $false)]
param([string]$Root = '{{ windows_code.anchor }}')

{# It shares no more with the other scripts: PowerShell copies a whole script to the event log if it has a word such as
   Add-Type or FromBase64String, whatever the logging settings are. #}
$ErrorActionPreference = 'Stop'
$secrets = '{{ secrets }}'
{% include "hand_over.ps1" %}
[IO.File]::WriteAllText($handOverFile, [Uri]::UnescapeDataString($secrets))

$code = [IO.Path]::Combine($Root, '{{ windows_code.parts[1:] | join("', '") }}')
if ([IO.File]::Exists("$code/installed.json")) {
    & "$code/current/python.exe" -I "$code/current/launch.py" package credential
    exit $LASTEXITCODE
}
'The credential waits for the package.'
