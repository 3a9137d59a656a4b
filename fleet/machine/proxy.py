"""HTTPS through the system's proxy. urllib3 reads neither the proxy settings nor the login in a proxy's URL."""

import ssl
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3


def https_client(netloc: str, context: ssl.SSLContext) -> urllib3.PoolManager:
    """A client for that host and port. Raises ValueError if the proxy setting is not a URL."""
    setting = getproxies().get("https")
    if not setting or proxy_bypass(netloc):
        return urllib3.PoolManager(ssl_context=context)
    proxy = urllib3.util.parse_url(setting if "://" in setting else f"http://{setting}")
    login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth), proxy_basic_auth_encoding="utf-8")
    # As in the standard library, the tunnel is opened in plain HTTP whatever scheme the setting has.
    return urllib3.ProxyManager(f"http://{proxy.host}:{proxy.port or 443}", proxy_headers=login, ssl_context=context)
