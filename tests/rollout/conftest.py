import pytest

from fleet.packaging.runtime.build import build_runtime
from fleet.packaging.runtime.targets import this_target
from tests.rollout.simulation import Simulation
from tests.support.ports import reserve_port
from tests.support.project import sandbox_variables


class Office:
    """Sandbox machines in a project's inventory. One that sleeps is a closed port on loopback."""

    def __init__(self, project, new_machine):
        self.project, self._new_machine = project, new_machine
        self.machines, self.groups = {}, {}

    def add(self, *names, **groups):
        self.machines |= {name: self._new_machine(name) for name in names}
        self.groups |= groups
        self.sleep()
        return [self.machines[name] for name in names]

    def sleep(self, *names):
        """All the others wake."""
        asleep = {"ansible_host": "127.0.0.1", "ansible_port": reserve_port()}
        hosts = {name: asleep if name in names else sandbox_variables(each) for name, each in self.machines.items()}
        self.project.list_hosts(hosts, **self.groups)


@pytest.fixture
def office(project, new_machine):
    # This process now holds the runtime, so tests that build others meanwhile cannot clear it from the cache.
    build_runtime(this_target())
    return Office(project, new_machine)


@pytest.fixture
def simulation(project):
    return Simulation(project)
