"""One quick call to a server, whose failure names its cause and the fix."""

from __future__ import annotations

import ssl

import httpx

from assay_core.base.errors import UnavailableError
from assay_core.chain.rpc import host_of, public_part
from assay_core.config.home import is_loopback


def probe(url: str, tls: ssl.SSLContext | None, role: str) -> tuple[httpx.Response, float | None]:
    """The answer to a GET, whatever its status, and when the server's certificate expires."""
    local = is_loopback(host_of(url))
    name = f"The {role} at {public_part(url)}"
    try:
        with (
            httpx.Client(verify=tls or False, trust_env=not local, timeout=10) as http,
            http.stream("GET", url) as response,
        ):
            session = response.extensions["network_stream"].get_extra_info("ssl_object")
            expiry = ssl.cert_time_to_seconds(session.getpeercert()["notAfter"]) if tls else None
            response.read()
            return response, expiry
    except httpx.ProxyError as error:
        raise UnavailableError(
            "proxy_refused",
            f"{name} is out of reach: the proxy answered {error}. Check HTTPS_PROXY and NO_PROXY.",
        ) from None
    except ImportError:
        raise UnavailableError(
            "proxy_refused", "Assay speaks to HTTP proxies, not SOCKS. Set HTTPS_PROXY to one."
        ) from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        cause = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        reason = cause.rpartition("verify failed: ")[2].partition(" (_ssl")[0].rstrip(".")
        raise UnavailableError(
            "bad_certificate",
            f"{name} shows a certificate that is not trusted: {reason}. It must name this host, "
            "be in date, and come from the authority in the network file.",
        )
    if "[SSL" in cause or "disconnected" in cause:
        fix = f"It may speak {'plain HTTP' if tls else 'TLS'}: check the URL's scheme and port."
    else:
        fix = "Check that it runs, and the host, the port, the firewall and HTTPS_PROXY."
    raise UnavailableError(
        f"{role}_unreachable", f"{name} does not answer ({cause.rstrip('.')}). {fix}"
    )
