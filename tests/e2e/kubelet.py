"""Holds an agent against the kubelet of its node."""

from tests.e2e import lab


def kubelet_of(node):
    return f"http://{lab.NODE_IPS[node]}:10255"


def assert_parity(node, *flags):
    """Runs tests/lab/parity.py on the node. Without flags it asks both on that node's loopback."""
    script = (lab.ROOT / "tests/lab/parity.py").read_text()
    report = lab.on_node(node, "python3", "-", *flags, stdin=script, check=False)
    print("parity.py", *flags, f"(run on {node})\n{report}")
    assert "parity: 0 differences" in report
