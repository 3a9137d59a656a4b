import socket

import httpx
import pytest

from fleet.errors import UsageError
from fleet.server.dashboard.server import running_dashboard
from tests.support.trail import TrailMachine

PAGES = ["/", "/live", "/events", "/sessions", "/session", "/activity"]


@pytest.fixture
def client():
    with httpx.Client(trust_env=False) as client:
        yield client


def test_no_page_is_served_without_the_token(url, client, logger_db):
    TrailMachine(logger_db, "private-name").log(conversation="c")
    token = url.params["token"]
    for path in [*PAGES, "/missing", "/static"]:
        for asked in ({}, {"token": ""}, {"token": token[:-1]}, {"token": "é"}):
            response = client.get(url.copy_with(path=path, params={**asked, "id": "c"}))
            assert response.status_code == 403
            assert token not in response.text
            assert "private-name" not in response.text


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("example.com", 400), ("127.0.0.1.example.com:9", 400), ("", 400)],
)
def test_only_a_loopback_name_is_answered(url, client, host, status):
    assert client.get(url, headers={"Host": host}).status_code == status


def test_every_answer_carries_the_policy_and_sets_no_cookie(url, client):
    asked = [url, url.copy_with(params={}), url.copy_with(path="/missing"), url.copy_with(path="/static/style.css")]
    for response in map(client.get, asked):
        assert response.headers["content-security-policy"].startswith("default-src 'none';")
        assert "unsafe" not in response.headers["content-security-policy"]
        assert (response.headers["referrer-policy"], response.headers["cache-control"]) == ("no-referrer", "no-store")
        assert "set-cookie" not in response.headers


def test_it_only_reads(url, client):
    assert {client.request(method, url).status_code for method in ("POST", "PUT", "DELETE")} == {405}


def test_the_static_folder_leads_nowhere_else(url, client):
    response = client.get(url.copy_with(raw_path=b"/static/%2e%2e/base.html"))
    assert response.status_code == 404
    assert url.params["token"] not in response.text


def test_a_port_in_use_is_a_clear_error(logger_db):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="another --port"):
        running_dashboard(logger_db, None, port=taken.getsockname()[1]).__enter__()
