"""The node's link counters and default route, in pyroute2's messages over a netlink socket.

Its IPRoute would bring in the rest of that library: 6 MiB more, and an event loop for each call.
"""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from typing import Any

from nodeagent.model.network import Interface
from nodeagent.sources.deferred import defer_import

defer_import("pyroute2")

from pyroute2.netlink import NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR  # noqa: E402
from pyroute2.netlink.rtnl import RTM_GETROUTE, RTM_GETSTATS  # noqa: E402
from pyroute2.netlink.rtnl.ifstatsmsg import ifstatsmsg  # noqa: E402
from pyroute2.netlink.rtnl.rtmsg import rtmsg  # noqa: E402

_HEADER = struct.Struct("=IH10x")  # length and type; netlink(7)
_DESTINATION_BITS_AT = _HEADER.size + 1
_LINK_STATS_64_ONLY = 1
_MAIN_TABLE = 254
_DATAGRAM_BYTES = 32768
_TIMEOUT_S = 1


def read_link(index: int, name: str) -> Interface:
    """Raises OSError."""
    request = ifstatsmsg()
    request.update(ifindex=index, filter_mask=_LINK_STATS_64_ONLY)
    (raw,) = _ask(request, RTM_GETSTATS, is_dump=False)
    stats = _decoded(ifstatsmsg, raw).get_attr("IFLA_STATS_LINK_64")
    rx, tx = (
        [stats[f"{way}_{key}"] for key in ("bytes", "packets", "errors", "dropped")] for way in ("rx", "tx")
    )
    rx[3] += stats["rx_missed_errors"]  # as /proc/net/dev counts them
    return Interface(name, *rx, *tx)


def default_link() -> int | None:
    """The index of the link of the default route with the lowest metric, IPv4's first. Raises OSError."""
    for family in (socket.AF_INET, socket.AF_INET6):
        request = rtmsg()
        request["family"] = family
        # A node can have a route for each pod of the cluster, so only the default ones are decoded.
        dump = _ask(request, RTM_GETROUTE, is_dump=True)
        defaults = [_decoded(rtmsg, raw) for raw in dump if raw[_DESTINATION_BITS_AT] == 0]
        routes = [
            (route.get_attr("RTA_PRIORITY") or 0, index)
            for route in defaults
            if route.get_attr("RTA_TABLE") == _MAIN_TABLE and (index := _link_of(route))
        ]
        if routes:
            return min(routes)[1]
    return None


def _link_of(route: Any) -> int | None:
    hops = route.get_attr("RTA_MULTIPATH")
    index: int | None = hops[0]["oif"] if hops else route.get_attr("RTA_OIF")
    return index


def _ask(request: Any, kind: int, *, is_dump: bool) -> Iterator[bytes]:
    request["header"].update(type=kind, flags=NLM_F_REQUEST | (NLM_F_DUMP if is_dump else 0))
    request.encode()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(_TIMEOUT_S)
        kernel.sendto(request.data, (0, 0))
        while True:
            datagram, start = kernel.recv(_DATAGRAM_BYTES), 0
            while start < len(datagram):
                length, reply_kind = _HEADER.unpack_from(datagram, start)
                if reply_kind == NLMSG_DONE:
                    return
                if reply_kind == NLMSG_ERROR:
                    code = -struct.unpack_from("=i", datagram, start + _HEADER.size)[0] or errno.EPROTO
                    raise OSError(code, os.strerror(code))
                yield datagram[start : start + length]
                start += (length + 3) & ~3
            if not is_dump:
                return


def _decoded(message_class: Any, raw: bytes) -> Any:
    message = message_class(raw)
    message.decode()
    return message
