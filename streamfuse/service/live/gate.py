"""Who may see the page. It shows where people are, and it has no login."""

import re
from collections.abc import Mapping
from ipaddress import IPv6Address, ip_address

PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")


def stranger(peer: str | None, headers: Mapping[str, str]) -> str | None:
    """Why a request is not known to come from this machine, or None if it is."""
    if not _is_loopback(peer or ""):
        return "it came from another machine"
    if through := [name for name in PROXY_HEADERS if name in headers]:
        return f"it came through a proxy ({through[0]})"
    # Any web site can point its own name at 127.0.0.1, and read the page in its visitor's browser.
    host = re.fullmatch(r"(?:\[(.+)\]|([^:]+))(?::\d*)?", headers.get("Host", "").lower())
    if not (host and (host[2] == "localhost" or _is_loopback(host[1] or host[2]))):
        return "its Host is neither localhost nor a loopback address"
    return None


def _is_loopback(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return (mapped or address).is_loopback
