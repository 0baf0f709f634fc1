"""Catalogues are strangers' input, so by default no request may reach a non-public address."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import AddrInfoType

# No real errno. aiohttp keeps only the number when several addresses of one host fail.
BLOCKED = 90_001

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Special-purpose ranges that some versions of Python call global.
_ALSO_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("192.88.99.0/24"), ip_network("3fff::/20"))


def is_public(address: str) -> bool:
    ip = ip_address(address.partition("%")[0])
    if isinstance(ip, IPv6Address):
        # These forms carry an IPv4 address, and that is where the packets end up.
        if carried := ip.ipv4_mapped or ip.sixtofour or (IPv4Address(int(ip) % 2**32) if ip in _NAT64 else None):
            return is_public(str(carried))
        if ip not in _GLOBAL_UNICAST:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _ALSO_NOT_PUBLIC)


def require_public(address: str) -> None:
    if not is_public(address):
        raise OSError(BLOCKED, f"{address} is not a public address")


def guarded_socket(target: AddrInfoType) -> socket.socket:
    """The check is on the very address that is connected to: no DNS answer or spelling gets round it."""
    family, kind, protocol, _, address = target
    require_public(str(address[0]))
    return socket.socket(family, kind, protocol)
