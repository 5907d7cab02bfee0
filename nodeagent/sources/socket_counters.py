"""What the TCP and UDP sockets of one network namespace have sent and lost."""

from typing import NamedTuple

from nodeagent.sources.host import HostRoot, read_bytes
from nodeagent.sources.read_errors import UnreadableFiles


class SocketCounters(NamedTuple):
    """Totals since the namespace was made, for IPv4 and IPv6 together."""

    sent_segments: int = 0  # without the retransmitted ones
    retransmitted_segments: int = 0
    listen_overflows: int = 0
    udp_overflows: int = 0  # datagrams that found a socket's receive buffer full


def read_socket_counters(host: HostRoot, pid: int) -> SocketCounters | None:
    """Returns the counters of the process's namespace, or None if it has gone or they can't be read."""
    snmp, netstat, snmp6 = (
        UnreadableFiles().read(read_bytes, host.path(f"/proc/{pid}/net/{name}")) or b""
        for name in ("snmp", "netstat", "snmp6")
    )
    counts = _tables(snmp) | _tables(netstat)
    udp6 = next((line.split()[-1] for line in snmp6.splitlines() if line.startswith(b"Udp6RcvbufErrors")), 0)
    try:
        return SocketCounters(
            int(counts[b"Tcp:OutSegs"]),
            int(counts[b"Tcp:RetransSegs"]),
            int(counts[b"TcpExt:ListenOverflows"]),
            int(counts[b"Udp:RcvbufErrors"]) + int(udp6),
        )
    except (KeyError, ValueError):
        return None


def _tables(raw: bytes) -> dict[bytes, bytes]:
    """Parses pairs of lines such as `Tcp: InSegs OutSegs` and `Tcp: 7 9`."""
    rows = [line.split() for line in raw.splitlines()]
    return {
        names[0] + name: value
        for names, values in zip(rows[::2], rows[1::2], strict=False)
        if len(names) == len(values)
        for name, value in zip(names[1:], values[1:], strict=True)
    }
