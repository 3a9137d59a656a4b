{
 "version": 1,
 "logger": {
  "uri": "mongodb://127.0.0.1:44929/",
  "database": "fleet_v1",
  "retention_days": 3650
 },
 "rules": [
  {
   "use": "git-force-push"
  },
  {
   "use": "git-discard",
   "action": "monitor"
  },
  {
   "use": "secret-files",
   "action": "monitor"
  },
  {
   "id": "no-destroy",
   "shell": {
    "program": "terraform",
    "args": [
     "destroy"
    ]
   },
   "action": "ask"
  }
 ],
 "capture": {
  "responses": "full",
  "thoughts": "full",
  "edits": "full",
  "output": "full"
 },
 "redact": [
  "ACME-[0-9]+"
 ],
 "events": [
  "afterAgentResponse",
  "afterAgentThought",
  "afterFileEdit",
  "afterMCPExecution",
  "afterShellExecution",
  "afterTabFileEdit",
  "beforeMCPExecution",
  "beforeReadFile",
  "beforeShellExecution",
  "beforeSubmitPrompt",
  "beforeTabFileRead",
  "postToolUse",
  "postToolUseFailure",
  "preCompact",
  "preToolUse",
  "sessionEnd",
  "sessionStart",
  "stop",
  "subagentStart",
  "subagentStop",
  "workspaceOpen"
 ],
 "hooks": {
  "stop": [
   {
    "script": "note.py"
   }
  ]
 },
 "webhooks": [
  {
   "name": "board",
   "url": "http://127.0.0.1:46375/",
   "on": [
    "deny"
   ],
   "token": "bearer"
  }
 ],
 "groups": {
  "contractors": {
   "rules": [
    {
     "id": "no-ssh",
     "shell": {
      "program": "ssh"
     }
    }
   ]
  }
 },
 "verify": {
  "silent_after": "3650d"
 }
}
