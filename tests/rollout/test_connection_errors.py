import pytest

from fleet.rollout.ansible.connection_errors import connection_result

SSH = 'Data could not be sent to remote host "h". Make sure this host can be reached over ssh: '


@pytest.mark.parametrize(
    ("printed", "state", "words"),
    [
        ("ssh: connect to host h port 22: Connection timed out", "unreachable", "Connection timed out"),
        ("ssh: connect to host h port 22: Operation timed out", "unreachable", "timed out"),
        ("ssh: Could not resolve hostname h: Name or service not known", "unreachable", "resolve"),
        ("OpenSSH_9.2p1\ndebug1: Reading\nssh: connect to host h port 22: No route to host", "unreachable", "ssh: con"),
        ("Timeout, server h not responding.", "unreachable", "not responding"),
        ("Timeout (12s) waiting for privilege escalation prompt: ", "unreachable", "Timeout"),
        ("", "unreachable", "lost"),
        ("admin@h: Permission denied (publickey).", "failed", "refused the login"),
        ("@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @\nHost key verification failed.", "failed", "changed"),
        ("command-line: line 0: Bad configuration option: nonsense", "failed", "Bad configuration option"),
    ],
)
def test_only_a_host_that_does_not_answer_is_asleep(printed, state, words):
    result = connection_result("h", SSH + printed, disconnected=True)
    assert result.state == state
    assert words in result.reason
    assert "debug1" not in result.reason
    assert "Data could not" not in result.reason
