# Finds, checks, unpacks and starts a runtime on Windows. All else is the installer's job.
# The Ansible module and the MDM packages share it. It must run in Windows PowerShell 5.1, 32-bit too.

function Get-FleetCpu {
    # The environment says x86 or AMD64 in an emulated process. The registry has the machine's own value.
    $key = 'HKLM:\SYSTEM\CurrentControlSet\Control\Session Manager\Environment'
    if (Test-Path -LiteralPath $key) {
        return (Get-ItemProperty -LiteralPath $key).PROCESSOR_ARCHITECTURE
    }
    $env:PROCESSOR_ARCHITECTURE
}

function Get-FleetCodeFolder {
    # $Folder is the full path of a real install's code. A scratch $Root takes the place of its drive.
    param([string]$Root, [Parameter(Mandatory)][string]$Folder)

    $parts = $Folder.Split('\')
    $parts[0] = if ($Root) { $Root } else { $parts[0] + '\' }
    [IO.Path]::Combine([string[]]$parts)
}

function Install-FleetRuntime {
    # The runtime appears whole or not at all, even when this is killed or two run at once.
    param(
        [Parameter(Mandatory)][string]$Archive,
        [Parameter(Mandatory)][string]$Sha256,
        [Parameter(Mandatory)][string]$Runtime
    )

    $ErrorActionPreference = 'Stop'
    if ([IO.Directory]::Exists($Runtime)) { return }
    Add-Type -AssemblyName System.IO.Compression, System.IO.Compression.FileSystem
    # Beside its final place, so that the files get the rights of Program Files and not those of a temp folder.
    $staging = [IO.Path]::Combine([IO.Path]::GetDirectoryName($Runtime), ".upload-$([IO.Path]::GetRandomFileName())")
    # One handle that shuts out writers, so that what is unpacked is what was hashed.
    $file = [IO.File]::Open($Archive, 'Open', 'Read', 'Read')
    try {
        # The default SHA256 class of .NET Framework is refused where FIPS mode is on. Get-FileHash knows that.
        if ((Get-FileHash -InputStream $file -Algorithm SHA256).Hash -ne $Sha256) {
            throw 'The runtime does not have the expected SHA-256, so it was not unpacked.'
        }
        $file.Position = 0
        [IO.Compression.ZipFileExtensions]::ExtractToDirectory([IO.Compression.ZipArchive]::new($file), $staging)
        Move-FleetFolder -From $staging -To $Runtime
    }
    finally {
        $file.Dispose()
        if ([IO.Directory]::Exists($staging)) {
            Remove-Item -LiteralPath $staging -Recurse -Force -ErrorAction SilentlyContinue
        }
    }
}

function Move-FleetFolder {
    param([string]$From, [string]$To)

    # A virus scanner holds new programs open for a while, and their folder cannot be renamed until it lets go.
    $deadline = [DateTime]::UtcNow.AddSeconds(60)
    while (-not [IO.Directory]::Exists($To)) {
        try {
            [IO.Directory]::Move($From, $To)
        }
        catch [IO.IOException], [UnauthorizedAccessException] {
            if ([DateTime]::UtcNow -gt $deadline) { throw }
            Start-Sleep -Milliseconds 250
        }
    }
}

function Invoke-FleetInstaller {
    # The request holds secrets. It comes as a reader because module logging records the value of every parameter.
    param(
        [Parameter(Mandatory)][string]$Runtime,
        [Parameter(Mandatory)][IO.TextReader]$Request,
        [string]$Part = 'installer'
    )

    $ErrorActionPreference = 'Stop'
    $start = [Diagnostics.ProcessStartInfo]::new([IO.Path]::Combine($Runtime, 'python.exe'))
    $start.Arguments = '-I "{0}" {1}' -f [IO.Path]::Combine($Runtime, 'launch.py'), $Part
    $start.UseShellExecute = $false
    $start.CreateNoWindow = $true
    $start.RedirectStandardInput = $start.RedirectStandardOutput = $start.RedirectStandardError = $true
    try {
        $process = [Diagnostics.Process]::Start($start)
    }
    catch [ComponentModel.Win32Exception] {
        return [pscustomobject]@{ ExitCode = 1; Stdout = ''; Stderr = "$($start.FileName): $($_.Exception.Message)" }
    }
    try {
        $stdout, $stderr = $process.StandardOutput.ReadToEndAsync(), $process.StandardError.ReadToEndAsync()
        try {
            # As bytes, whatever the console's code page is.
            $bytes = [Text.Encoding]::UTF8.GetBytes($Request.ReadToEnd())
            $process.StandardInput.BaseStream.Write($bytes, 0, $bytes.Length)
            $process.StandardInput.Close()
        }
        catch [IO.IOException] {
            Write-Verbose 'The installer ended without reading the request. Its stderr says why.'
        }
        $process.WaitForExit()
        [pscustomobject]@{ ExitCode = $process.ExitCode; Stdout = $stdout.Result; Stderr = $stderr.Result }
    }
    finally {
        $process.Dispose()
    }
}

Export-ModuleMember -Function Get-FleetCpu, Get-FleetCodeFolder, Install-FleetRuntime, Invoke-FleetInstaller
