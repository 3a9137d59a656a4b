"""Machines that install quickly, because they share one copy of the runtime's Python and wheels."""

import pytest

from tests.machine.service.rig import light_copy, open_machine
from tests.support.sandbox import Machine


@pytest.fixture(scope="session")
def shared_runtime():
    with open_machine() as holder:
        yield holder.place()


@pytest.fixture(scope="module")
def light_machines(shared_runtime):
    """In a module that uses it, a `Machine` installs from a `light_copy`."""

    def place(machine):
        if not (light := machine.layout.runtimes / shared_runtime.name).exists():
            light_copy(shared_runtime, light)
        return light

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Machine, "place", place)
        yield
