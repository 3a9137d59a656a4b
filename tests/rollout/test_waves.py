import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.config.host import Host
from fleet.rollout.plan.waves import empty_groups, plan_waves, small_wave

HOSTS = [Host(f"h{number:02}", ["canary"] if number in (7, 13) else []) for number in range(20)]


@pytest.mark.parametrize(
    ("waves", "sizes"),
    [
        (["canary", "25%", "100%"], [2, 3, 15]),
        (["canary", "10%", "100%"], [2, 0, 18]),
        ([1, 5], [1, 5, 14]),
        (["0.1%"], [1, 19]),
        (["absent", 50], [0, 20]),
        (["all", "canary"], [20, 0]),
        ([], [20]),
    ],
)
def test_sizes(waves, sizes):
    assert [len(wave) for wave in plan_waves(HOSTS, waves)] == sizes


@given(st.permutations(HOSTS), st.lists(st.sampled_from(["canary", 1, 4, "10%", "55%", "100%"]), max_size=5))
def test_each_host_is_in_one_wave_whatever_the_inventorys_order(hosts, waves):
    planned = plan_waves(hosts, waves)
    assert planned == plan_waves(HOSTS, waves)
    assert sorted(name for wave in planned for name in wave) == [host.name for host in HOSTS]


@pytest.mark.parametrize(("awake", "size"), [(0, 0), (2, 1), (20, 2), (5000, 3)])
def test_small_wave(awake, size):
    assert len(small_wave([str(number) for number in range(awake)])) == size


def test_only_a_named_group_without_hosts_is_reported():
    assert empty_groups(["canary", "ops", "typo", 3, "10%"], {"canary": ["a"], "ops": []}) == ["ops", "typo"]
