"""Prevents server-side request forgery by restricting the addresses that a URL from the API can reach."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from hubbub.core.errors import ForbiddenError

HostResolver = Callable[[str, int], Awaitable[Sequence[str]]]
IpAddress = IPv4Address | IPv6Address

# Cloud metadata services that lie outside the link-local ranges: Alibaba, Oracle, Azure, AWS and Google.
_METADATA_ADDRESSES = {
    ip_address(text)
    for text in ("100.100.100.200", "192.0.0.192", "168.63.129.16", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254")
}
# IPv4-mapped, IPv4-translated, IPv4-compatible and NAT64 addresses end in the IPv4 address that they reach.
_IPV4_EMBEDDING_NETWORKS = [
    ip_network(text) for text in ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96", "64:ff9b:1::/48")
]


class AddressRefusedError(ForbiddenError):
    code = "address-refused"


async def _resolve_host(host: str, port: int) -> list[str]:
    address_infos = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in address_infos]


class AddressGuard:
    def __init__(
        self, allow_hosts: str = "", allow_loopback: bool = False, resolver: HostResolver = _resolve_host
    ) -> None:
        """`allow_hosts` is HUBBUB_ALLOW_HOSTS. `allow_loopback` admits loopback and private addresses without it."""
        self.options = (allow_hosts, allow_loopback)
        """The arguments for an equal guard in another process."""
        self._allowed_hosts = set(allow_hosts.lower().replace(",", " ").split())
        self._allow_loopback = allow_loopback
        self._resolver = resolver

    async def resolve_allowed_addresses(self, host: str, port: int) -> list[str]:
        """Returns the addresses of `host`. Use these without resolving again, since the DNS answer may change.

        Raises AddressRefusedError, or OSError if `host` does not resolve.
        """
        host = host.lower().strip("[]")
        try:
            addresses = [str(ip_address(host))]
        except ValueError:
            addresses = [str(ip_address(text)) for text in await self._resolver(host, port)]
        self.check_addresses(host, port, addresses)
        return list(dict.fromkeys(addresses))

    def check_addresses(self, host: str, port: int, addresses: Sequence[str]) -> None:
        """Raises AddressRefusedError unless all `addresses`, to which `host` resolved, are allowed."""
        for address in addresses:
            self._check_address(host.lower(), port, _unwrap_embedded_ipv4(ip_address(address)))

    def _check_address(self, host: str, port: int, address: IpAddress) -> None:
        if address.is_link_local or address.is_multicast or address.is_unspecified or address in _METADATA_ADDRESSES:
            raise AddressRefusedError(
                f"{host} is a link-local, metadata, multicast or unspecified address, which Hubbub never connects to."
            )
        is_public = address.is_global and not (isinstance(address, IPv6Address) and address.is_site_local)
        url_host = f"[{host}]" if ":" in host else host
        if not (is_public or self._allow_loopback or self._allowed_hosts & {url_host, f"{url_host}:{port}"}):
            raise AddressRefusedError(
                f"{host} is a loopback or private address. "
                f"The operator can add {url_host}:{port} to HUBBUB_ALLOW_HOSTS."
            )


def _unwrap_embedded_ipv4(address: IpAddress) -> IpAddress:
    if isinstance(address, IPv4Address) or address.is_loopback:
        return address
    if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or IPv6Address(address.packed)
