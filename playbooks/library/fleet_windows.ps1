#!powershell

# What the action plugin runs on a Windows host. `code` is the code folder, and `root` a scratch root or "".
#   archive, sha256, runtime    check the archive and unpack it as that runtime
#   runtimes, request           hand the request to the installer of the first of these folders that exists
# It does without Ansible.Basic, which is compiled on the host at every call and logs a module's arguments.

#AnsibleRequires -PowerShell Ansible.ModuleUtils.CursorFleet
#AnsibleRequires -PowerShell Ansible.ModuleUtils.Legacy

$ErrorActionPreference = 'Stop'
# The request itself says whether to change anything.
$params = Parse-Args $args -supports_check_mode $true
$code = Get-FleetCodeFolder -Root $params.root -Folder $params.code
$result = @{ changed = $false; os = 'Windows'; cpu = Get-FleetCpu; used = '' }

if ($params.ContainsKey('archive')) {
    try {
        $folder = [IO.Path]::Combine($code, 'runtimes', $params.runtime)
        Install-FleetRuntime -Archive $params.archive -Sha256 $params.sha256 -Runtime $folder
    }
    catch {
        $result += @{ failed = $true; msg = "Could not unpack the runtime: $($_.Exception.Message)" }
    }
}
else {
    foreach ($name in $params.runtimes) {
        $folder = [IO.Path]::GetFullPath([IO.Path]::Combine($code, $name))
        if ([IO.File]::Exists([IO.Path]::Combine($folder, 'launch.py'))) {
            $done = Invoke-FleetInstaller -Runtime $folder -Request ([IO.StringReader]::new($params.request))
            $result.used = $name
            $result += @{ rc = $done.ExitCode; stdout = $done.Stdout; stderr = $done.Stderr }
            break
        }
    }
}
Exit-Json $result
