version: 1
inventory: hosts.yml
logger:
  uri: mongodb://logger.example.com/?tls=true
  ca_file: ca.pem
  database: trail
  retention_days: 30
  accounts: shared
  login_file: login.txt
mode: monitor
fail_closed: true
rules:
  - {use: git-force-push, allow_lease: false, exempt_users: [release-bot, 1001]}
  - {use: git-discard, action: ask, message: Commit it first., agent_message: Use git stash.}
  - {use: destructive-delete, allow: [~/scratch/**]}
  - {use: secret-files, action: monitor, allow: ["**/.env.test"]}
  - {use: pipe-to-shell, exempt_users: ops}
  - {use: secrets-in-prompt}
  - {use: mcp-allowlist, allow: [github, {server: files, tool: [read_*, list_*]}]}
  - {use: protect-fleet}
  - id: no-destroy
    shell: {program: [terraform, tofu], args: destroy, unless: [-help]}
    message: Détruire, non. 不可以。
    examples:
      match: [terraform destroy, {command: sudo tofu destroy}]
      no_match: [terraform destroy -help]
  - id: infra
    path: {read: "**/*.tfstate", write: ["**/infra/**"], delete: ["**/infra/**"], unless: "**/infra/README.md"}
    examples:
      match: [{read: a.tfstate}, {write: infra/a.tf}, {delete: infra/a.tf}]
      no_match: [{write: infra/README.md}]
  - id: no-paste
    tool: [WebFetch, Task]
    regex: {field: tool_input.url, pattern: paste\.example\.com}
    examples:
      match: [{tool: WebFetch, input: {url: "https://paste.example.com/"}}]
  - id: no-drop
    mcp: {server: db-*, tool: drop_*}
    examples:
      match: [{server: db-live, tool: drop_table}]
  - id: code-name
    action: monitor
    regex: {field: prompt, pattern: (?i)zebra}
    examples:
      match: [{prompt: Project Zebra}]
capture: {prompts: metadata, commands: full, tool_input: "off", responses: full, thoughts: full, edits: full, output: "off"}
redact: ["ACME-[0-9]+"]
events: [beforeTabFileRead, workspaceOpen]
hooks:
  beforeShellExecution:
    - {script: note.py, matcher: ^git, timeout: 2.5, fail_closed: true}
    - {script: {linux: note.sh, macos: note.sh, windows: note.ps1}}
    - {prompt: "Is this safe?", model: fast, timeout: 10}
  afterAgentResponse:
    - {command: audit-tool}
    - {command: {linux: audit-tool --linux, windows: audit-tool.exe}}
  afterFileEdit:
    - {format: "ruff format {file}", files: ["*.py"], only_if: pyproject.toml}
  stop:
    - {check: {linux: make test, macos: make test}, message: The tests fail., only_if: Makefile, loop_limit: 2}
  subagentStop:
    - {script: note.py, loop_limit: null}
  sessionStart:
    - {env: {TEAM: shop}, context: Follow the style guide.}
webhooks:
  - {name: siem, url: "https://siem.example.com/in", "on": [deny, ask, monitor, sessionEnd], format: json, token: bearer}
  - {name: chat, url: "https://chat.example.com/{token}", "on": [deny], format: text, token: url}
  - {name: open, url: "https://open.example.com/", "on": [afterTabFileEdit]}
groups:
  contractors:
    mode: enforce
    rules: [{use: secret-files, action: deny}, {id: no-ssh, shell: {program: ssh}}]
    capture: {responses: metadata}
    events: [afterShellExecution]
    hooks: {sessionStart: [{context: You work for a contractor.}]}
  pilots:
    mode: monitor
    capture: {responses: "off"}
rollout: {waves: [pilots, 1, 100%], max_failures: 2, forks: 5}
verify: {silent_after: 3d, fail_on: [drifted, silent, paused]}
