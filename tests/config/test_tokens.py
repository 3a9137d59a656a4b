import keyring
import pytest
from msgspec.structs import replace

from fleet.config.tokens import token_source
from fleet.errors import UsageError
from fleet.formats.release import Webhook
from tests.support.sandbox import release_of


def release(url="https://board.example.com/"):
    webhook = Webhook(name="open", url=url, on=["deny"], format="json")
    return release_of(webhooks=[replace(webhook, name="board", token="bearer"), webhook])


def test_a_token_is_asked_for_once_and_kept_for_its_address(monkeypatch):
    kept = {}
    monkeypatch.setattr(keyring, "get_password", lambda *key: kept.get(key))
    monkeypatch.setattr(keyring, "set_password", lambda service, name, value: kept.update({(service, name): value}))
    assert token_source(None, optional=True)(release()) == {}
    assert token_source(lambda _: "first\n")(release()) == {"board": "first"}
    assert token_source(pytest.fail)(release()) == {"board": "first"}
    assert token_source(lambda _: "second", again=True)(release()) == {"board": "second"}
    with pytest.raises(UsageError, match="FLEET_TOKEN_BOARD"):
        token_source(None)(release("https://elsewhere.example.com/"))
    monkeypatch.setenv("FLEET_TOKEN_BOARD", "given")
    assert token_source(pytest.fail)(release()) == {"board": "given"}
    assert list(kept.values()) == ["second"]
