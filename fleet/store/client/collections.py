"""The names of the logger's collections."""

# Machines insert into these.
EVENTS, CHECKINS, REGISTRATIONS = "events", "checkins", "registrations"
# Only admins write these.
MACHINES, DESIRED, RELEASES, PROGRESS = "machines", "desired", "releases", "progress"
DEPLOYS, ERASURES, SETTINGS, LIVE_FINDINGS = "deploys", "erasures", "settings", "live_findings"
INSERTED = (EVENTS, CHECKINS, REGISTRATIONS)
MANAGED = (MACHINES, DESIRED, RELEASES, PROGRESS, DEPLOYS, ERASURES, SETTINGS, LIVE_FINDINGS)
