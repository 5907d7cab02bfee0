"""Network counters: the node's over netlink, and each pod's from /proc."""

import os
import re
from collections.abc import Callable, Iterable

from nodeagent.clock import Clock
from nodeagent.file_names import decode_name
from nodeagent.model.memo import memo
from nodeagent.model.network import Interface, Network
from nodeagent.sources.host import HostRoot, read_bytes
from nodeagent.sources.numbers import JSON_NUMBER, numbers
from nodeagent.sources.read_errors import UnreadableFiles, shortage_remedy

_IGNORED_PREFIXES = ("lo", "veth", "docker", "nerdctl")  # the kubelet's
_FOUR_COUNTERS = b" ++".join([JSON_NUMBER] * 4) + rb" ++\d{1,20}+" * 4
_NET_DEV_LINE = re.compile(rb"\n *+(?!lo:)([^\s:]++): *+%b ++%b(?=\n)" % (_FOUR_COUNTERS, _FOUR_COUNTERS))
_NET_DEV_BYTES = 4096  # the kernel fills a page with whole lines, so half a page or less is the whole file
_DEFAULT_ROUTE_LINE = re.compile(rb"^(\S+)\t00000000\t(?:\S+\t){4}(\d{1,10})\t00000000\t", re.M)
# Destination, prefix length, source, prefix length, next hop, metric, two counters, flags, interface.
_DEFAULT_IPV6_ROUTE_LINE = re.compile(rb"^0{32} 00 0{32} 00 \S{32} ([0-9a-f]{8})(?: \S{8}){3} +(\S+)$", re.M)


def parse_net_dev(raw: bytes) -> tuple[Interface, ...]:
    """Parses /proc/net/dev, whose lines hold `eth0: `, eight receive counters and eight transmit counters."""
    interfaces = []
    for found in _NET_DEV_LINE.findall(b"\n" + raw):
        if name := _reported_name(found[0]):
            interfaces.append(Interface(name, *numbers(found[1:])))
    return tuple(interfaces)


@memo
def _reported_name(raw: bytes) -> str | None:
    return name if _is_reported(name := decode_name(raw)) else None


def parse_default_interface(net_route: bytes) -> str | None:
    """Returns the interface of the default route with the lowest metric, from /proc/net/route."""
    # An unreachable or blackhole route has no interface, which the kernel writes as *.
    routes = [(int(metric), name) for name, metric in _DEFAULT_ROUTE_LINE.findall(net_route) if name != b"*"]
    return decode_name(min(routes)[1]) if routes else None


def parse_default_ipv6_interface(ipv6_route: bytes) -> str | None:
    """Returns the interface of the default route with the lowest metric, from /proc/net/ipv6_route."""
    # Unreachable routes, of which the kernel always lists one, are on the loopback interface.
    found = _DEFAULT_IPV6_ROUTE_LINE.findall(ipv6_route)
    routes = [(int(metric, 16), name) for metric, name in found if name != b"lo"]
    return decode_name(min(routes)[1]) if routes else None


class NetworkSource:
    """Reads network counters. Every method raises OSError if the agent is out of descriptors or memory."""

    def __init__(self, host: HostRoot, clock: Clock) -> None:
        self._host = host
        self._clock = clock
        self.unreadable = UnreadableFiles()
        self._node_namespace = self._namespace_of(1)
        own_namespace = self.unreadable.read(_inode, "/proc/self/net/dev")
        if self._node_namespace is None and not host.prefix:
            self._node_namespace = own_namespace  # hidepid hides process 1
        self._links = None
        self._ahead: dict[int, Network] = {}  # by pid
        if own_namespace is not None and own_namespace == self._node_namespace:
            # Imported here because netlink shows only our own namespace, and pyroute2 is large.
            from nodeagent.sources.netlink import NodeLinks

            self._links = NodeLinks(_is_reported)

    def node(self) -> Network | None:
        """Returns the node's network: over netlink if the agent shares it, and else from /proc."""
        if self._links is None:
            return self._from_proc(self._host.path("/proc/1"))
        try:
            return self._network(self._links.interfaces(), self._links.default_name)
        except OSError as error:
            if shortage_remedy(error):
                raise
            return self._from_proc("/proc/self")  # a sandbox forbids netlink, or Linux is older than 4.7

    def read_ahead(self, pids: Iterable[int]) -> None:
        """Reads these processes' networks in one go, which is cheaper, for this pass's `of_processes`."""
        self._ahead, texts = {}, []
        prefix, wall_s = self._host.prefix, self._clock.wall_s
        for pid in pids:
            try:
                texts.append((pid, _read_net_dev(f"{prefix}/proc/{pid}/net/dev"), wall_s()))
            except OSError:  # `of_processes` meets it again
                continue
        for pid, text, time_s in texts:
            if network := self._parsed(text, f"{prefix}/proc/{pid}", time_s):
                self._ahead[pid] = network

    def of_processes(self, pids: Iterable[int]) -> Network | None:
        """Returns the network of the first of these processes that still exists."""
        for pid in pids:
            if network := self._ahead.pop(pid, None) or self._from_proc(f"{self._host.prefix}/proc/{pid}"):
                return network
        return None

    def is_in_node_network(self, pid: int) -> bool:
        return self._node_namespace is not None and self._namespace_of(pid) == self._node_namespace

    def _namespace_of(self, pid: int) -> int | None:
        # Each namespace's net/dev has an inode of its own, and unlike ns/net it needs no SYS_PTRACE.
        return self.unreadable.read(_inode, self._host.path(f"/proc/{pid}/net/dev"))

    def _from_proc(self, process_dir: str) -> Network | None:
        # The file is not kept open, because that would keep a pod's network namespace from ending.
        text = self.unreadable.read(_read_net_dev, f"{process_dir}/net/dev") or b""
        return self._parsed(text, process_dir, self._clock.wall_s())

    def _parsed(self, net_dev: bytes, process_dir: str, time_s: float) -> Network | None:
        interfaces = parse_net_dev(net_dev)
        if len(interfaces) == 1 and interfaces[0].name == "eth0":
            return Network(time_s, interfaces, interfaces[0])
        return self._network(interfaces, lambda: self._default_interface_of(process_dir))

    def _default_interface_of(self, process_dir: str) -> str | None:
        by_ipv4 = parse_default_interface(self._read(f"{process_dir}/net/route"))
        return by_ipv4 or parse_default_ipv6_interface(self._read(f"{process_dir}/net/ipv6_route"))

    def _read(self, path: str) -> bytes:
        return self.unreadable.read(read_bytes, path) or b""

    def _network(
        self, interfaces: tuple[Interface, ...], default: Callable[[], str | None]
    ) -> Network | None:
        if not interfaces:
            return None
        by_name = {interface.name: interface for interface in interfaces}
        return Network(self._clock.wall_s(), interfaces, by_name.get("eth0") or by_name.get(default() or ""))


def _read_net_dev(path: str) -> bytes:
    """Returns the file's text, in one read if it is short."""
    fd = os.open(path, os.O_RDONLY)
    try:
        text = os.read(fd, _NET_DEV_BYTES)
    finally:
        os.close(fd)
    return text if len(text) <= _NET_DEV_BYTES // 2 else read_bytes(path)


def _is_reported(name: str) -> bool:
    return not name.lower().startswith(_IGNORED_PREFIXES)


def _inode(path: str) -> int:
    return os.stat(path).st_ino
