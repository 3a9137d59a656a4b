import os
import signal

from hypothesis import HealthCheck, settings

pytest_plugins = [
    "tests.support.tiers",
    "tests.support.mongo",
    "tests.support.programs",
    "tests.support.trail",
    "tests.support.sandbox",
    "tests.support.light",
    "tests.support.demo",
    "tests.support.project",
]

# The tests start fleet and Ansible hundreds of times, and each start would compile them again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell starts a background job with Ctrl-C ignored, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
