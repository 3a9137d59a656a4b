:; # Written by cursor-fleet. It runs fleet's hook where fleet is installed, and allows the action elsewhere. #
:; # sh runs the lines that start with a colon, and cmd the rest. The closing # hides a CR from sh. #
:; for code in /opt/cursor-fleet /Library/CursorFleet "$HOME/.cursor-fleet"; do [ -x "$code/current/bin/python3" ] && [ -f "$code/current/hook.py" ] && exec "$code/current/bin/python3" -I -S "$code/current/hook.py" "$1" "$2" "${0%/*}/rules.json"; done #
:; case $1 in preToolUse) echo '{"permission":"allow"}';; beforeShellExecution) echo '{"permission":"allow"}';; beforeMCPExecution) echo '{"permission":"allow"}';; beforeReadFile) echo '{"permission":"allow"}';; beforeSubmitPrompt) echo '{"continue":true}';; subagentStart) echo '{"permission":"allow"}';; beforeTabFileRead) echo '{"permission":"allow"}';; *) echo '{}';; esac; exit 0 #
@echo off
setlocal
if exist "C:\Program Files\CursorFleet\current\hook.py" (
  "C:\Program Files\CursorFleet\current\python.exe" -I -S "C:\Program Files\CursorFleet\current\hook.py" %1 %2 "%~dp0rules.json"
  exit /b 0
)
if exist "%USERPROFILE%\.cursor-fleet\current\hook.py" (
  "%USERPROFILE%\.cursor-fleet\current\python.exe" -I -S "%USERPROFILE%\.cursor-fleet\current\hook.py" %1 %2 "%~dp0rules.json"
  exit /b 0
)
set reply={}
if "%1"=="preToolUse" set reply={"permission":"allow"}
if "%1"=="beforeShellExecution" set reply={"permission":"allow"}
if "%1"=="beforeMCPExecution" set reply={"permission":"allow"}
if "%1"=="beforeReadFile" set reply={"permission":"allow"}
if "%1"=="beforeSubmitPrompt" set reply={"continue":true}
if "%1"=="subagentStart" set reply={"permission":"allow"}
if "%1"=="beforeTabFileRead" set reply={"permission":"allow"}
echo %reply%
