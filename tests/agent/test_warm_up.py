import pytest

from nodeagent.agent.warm_up import wait_for_peers
from tests.support.clock import FakeClock


@pytest.mark.parametrize(
    ("busy_s", "answer_s", "waited_s"),
    [(0, 2, 2), (0, 99, 4), (5, 7, 7), (5, 99, 9)],
    ids=["a quick peer", "a frozen peer", "a slow node", "a slow node and a frozen peer"],
)
def test_patience_runs_out_only_while_the_agent_itself_is_idle(busy_s, answer_s, waited_s):
    clock = FakeClock(monotonic_s=0)

    def have_answered():
        clock.advance(1)
        return clock.monotonic >= answer_s

    wait_for_peers(have_answered, 4, clock.monotonic_s, lambda: min(clock.monotonic, busy_s))
    assert clock.monotonic == waited_s
