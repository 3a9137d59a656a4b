$ErrorActionPreference = 'Stop'

{{ shared_powershell }}
function Exit-Failed {
    param([int]$Status, [string]$Cause, [string]$Fix)

    [Console]::Error.WriteLine("Error: $Cause")
    [Console]::Error.WriteLine("Fix: $Fix")
    exit $Status
}

function Invoke-Package {
    # Returns the exit status. Stdin comes as a reader because module logging records the value of every parameter.
    param([string]$Runtime, [string]$Verb, [switch]$Force, [IO.TextReader]$Stdin = [IO.TextReader]::Null)

    $part = "package $Verb"
    if ($Force) { $part += ' --force' }
    $done = Invoke-FleetInstaller -Runtime $Runtime -Request $Stdin -Part $part
    [Console]::Out.Write($done.Stdout)
    [Console]::Error.Write($done.Stderr)
    $done.ExitCode
}

$code = Get-FleetCodeFolder -Root $Root -Folder '{{ enterprise.windows.code }}'
