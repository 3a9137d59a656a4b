<#
.SYNOPSIS
Ships what is spooled, and removes cursor-fleet. Other vendors' hooks stay as they are.
.PARAMETER Force
Go on although records cannot be shipped.
#>
[CmdletBinding(PositionalBinding = $false)]
param([switch]$Force, [string]$Root = '{{ windows_code.anchor }}')

{% include "common.ps1" %}
{% include "hand_over.ps1" %}

if ([IO.File]::Exists($handOverFile)) { [IO.File]::Delete($handOverFile) }
$candidates = @([IO.Path]::Combine($code, 'current'))
$runtimes = [IO.Path]::Combine($code, 'runtimes')
# An interrupted install has a runtime that is not the current one yet.
if ([IO.Directory]::Exists($runtimes)) { $candidates += [IO.Directory]::GetDirectories($runtimes) }
foreach ($runtime in $candidates) {
    if ([IO.File]::Exists([IO.Path]::Combine($runtime, 'launch.py'))) {
        exit (Invoke-Package -Runtime $runtime -Verb uninstall -Force:$Force)
    }
}
'fleet is not installed.'
