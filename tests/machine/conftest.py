import pytest


@pytest.fixture(scope="module", autouse=True)
def every_machine_is_light(light_machines):
    pass
