"""Tells whether this process's user is at the other end of a TCP connection on this machine."""

import contextlib
import ipaddress
import os
import socket
import struct
import sys

import anyio.to_thread

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Endpoint = tuple[Address, int]

# Linux's interface for asking about one socket. See sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BBxxI36sIII")
_REPLY = struct.Struct("=xB2x48x12xII")
_ENDS = struct.Struct("!HH16s16s")
_LISTENING = 10


def parse_address(host: str) -> Address:
    """Read an IP address. A server that listens for both versions gives IPv4's in IPv6's form."""
    address = ipaddress.ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


async def is_own_user(client: tuple[str, int] | None, server: tuple[str, int] | None) -> bool:
    """Return whether this process's user holds the client's end open, or False if unknown.

    The answer is not cached, because another user may get the port of a closed connection.
    """
    if not (client and server):
        return False
    if await _is_own_connection(client, server):
        return True
    return not await anyio.to_thread.run_sync(_has_socket_on, server[1])


def _has_socket_on(port: int | None) -> bool:
    """Return whether this process has a socket on the port.

    If it has none, the request did not come through a socket, but from code in this process.
    """
    import psutil

    try:
        sockets = psutil.Process().net_connections("tcp") if port else []
    except psutil.Error:
        return True
    return any(each.laddr and each.laddr.port == port for each in sockets)


async def _is_own_connection(client: tuple[str, int], server: tuple[str, int]) -> bool:
    if not (client[1] and server[1]):
        return False
    try:
        near, far = ((parse_address(host), port) for host, port in (client, server))
    except ValueError:
        return False
    # This takes microseconds, but some kernels and sandboxes do not offer it.
    if (owner := _owner_by_kernel(near, far)) is not None:
        return owner == os.geteuid()
    return await anyio.to_thread.run_sync(_is_held_by_own_process, near, far)


def _owner_by_kernel(near: Endpoint, far: Endpoint) -> int | None:
    """The uid of an open socket, -1 for a closed one, or None if the kernel does not say."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET if near[0].version == 4 else socket.AF_INET6
    ends = _ENDS.pack(near[1], far[1], near[0].packed, far[0].packed)
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ANY, ends, 0, _ANY, _ANY)
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + request)
            reply = kernel.recv(8192, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A closed socket stays for a while with no inode, and with root as its owner. If there is no
    # such connection at all, the kernel describes whatever listens on that port.
    return int(uid) if inode and state != _LISTENING else -1


def _is_held_by_own_process(near: Endpoint, far: Endpoint) -> bool:
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            # Check the real and the effective uid, or a setuid program that another user runs would
            # count as its owner's.
            if set(process.uids()[:2]) == {os.geteuid()}:
                for each in process.net_connections("tcp"):
                    ends = filter(None, (each.laddr, each.raddr))
                    if [(parse_address(host), port) for host, port in ends] == [near, far]:
                        return True
    return False
