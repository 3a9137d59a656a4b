"""The names of the logger's collections."""

# Machines insert into these.
EVENTS, CHECKINS, REGISTRATIONS = "events", "checkins", "registrations"
# Only admins write these.
MACHINES, DESIRED, RELEASES, PROGRESS = "machines", "desired", "releases", "progress"
ERASURES, SETTINGS, LIVE_FINDINGS = "erasures", "settings", "live_findings"
INSERTED = (EVENTS, CHECKINS, REGISTRATIONS)
MANAGED = (MACHINES, DESIRED, RELEASES, PROGRESS, ERASURES, SETTINGS, LIVE_FINDINGS)
