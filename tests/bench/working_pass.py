"""The CPU of one sampling pass over made-up working pods, beside that of an earlier commit. It needs no lab.

usage: python -m tests.bench.working_pass [PODS [COMMIT]]
"""

import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import cycle, islice, permutations
from pathlib import Path

from tests.bench.scaling import build_node
from tests.support.working_node import WorkingNode

BASELINE = "abcec81"
MOST_SHARE = 1 / 3
# Pods take turns at the figures that are read seldom, so each pass has its share.
SETTLING_PASSES, PASSES = 5, 24
# It runs under both commits, so it uses only what the earlier one has. Each line of input makes one pass.
STEPPER = """
import gc, resource, sys, time
from nodeagent.agent import memory
from nodeagent.agent.core import Agent
from nodeagent.agent.features import FEATURES
from nodeagent.config.settings import load_settings

class Clock:
    passed_s = 0
    def monotonic_s(self): return self.passed_s
    def wall_s(self): return began_s + self.passed_s

_, most = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
began_s, clock = time.time(), Clock()
agent = Agent(load_settings(dict(flag.split("=", 1) for flag in sys.argv[1:]), {}), FEATURES, {}, clock)
frame = agent.frame
getattr(memory, "collect_garbage_seldom", gc.freeze)()  # what each commit's `serve` does
for service in frame.services:
    service.start()
while not (frame.cluster.view().pods_listed and frame.collector.runtime.view().containers):
    time.sleep(0.1)
frame.sampler.sample()
frame.collector.storage.wait_until_measured(120)
print(flush=True)
for _ in sys.stdin:
    clock.passed_s += 5
    before_s = time.thread_time()
    frame.sampler.sample()
    took_s = time.thread_time() - before_s
    rates = [one.cgroup.cpu_nano_cores for pod in frame.sampler.latest().pods for one in pod.containers]
    print(took_s, sum(map(bool, rates)), flush=True)
agent.stop()
"""


def start_stepper(source, root, kubeconfig, name, own_flags):
    """Starts an agent from the package in `source`, and waits until it knows the node."""
    flags = {"host-root": root / "host", "state-dir": root / name, "kubeconfig": kubeconfig}
    arguments = [f"{flag}={value}" for flag, value in (flags | {"node-name": "node"} | own_flags).items()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    stepper = subprocess.Popen([sys.executable, "-c", STEPPER, *arguments], cwd=source, **pipes)
    stepper.stdout.readline()
    return stepper


def pass_ms(stepper, pods):
    print(file=stepper.stdin, flush=True)
    took_s, working_containers = stepper.stdout.readline().split()
    assert int(working_containers) == 2 * pods, f"only {working_containers} containers were seen to work"
    return float(took_s) * 1000


def main(pods=1100, baseline=BASELINE):
    pods, here = int(pods), Path(__file__).parents[2]
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        root = Path(directory)
        archive = subprocess.check_output(["git", "archive", baseline, "nodeagent"], cwd=here)
        (root / "baseline").mkdir()
        subprocess.run(["tar", "-x", "-C", root / "baseline"], input=archive, check=True)
        api, runtime = build_node(root, pods)
        stack.callback(api.close)
        stack.callback(runtime.stop)
        node = WorkingNode(root / "host")
        # The limit holds for the default settings. The third agent shows how much of the pass is recording.
        agents = {
            baseline: (root / "baseline", {}),
            "now": (here, {}),
            "unrecorded": (here, {"record-max-size": 0}),
        }
        steppers = {
            name: stack.enter_context(start_stepper(source, root, api.kubeconfig, f"state-{name}", flags))
            for name, (source, flags) in agents.items()
        }
        times_ms = {name: [] for name in steppers}
        # A pass is slower while another agent's threads finish their work, so they go in every order.
        for order in islice(cycle(permutations(steppers)), SETTLING_PASSES + PASSES):
            node.work()
            for name in order:
                times_ms[name].append(pass_ms(steppers[name], pods))
    means_ms = {name: statistics.mean(each[SETTLING_PASSES:]) for name, each in times_ms.items()}
    for name, mean_ms in means_ms.items():
        print(f"{name:10}{mean_ms:8.1f} ms a pass over {pods} pods")
    share = means_ms["now"] / means_ms[baseline]
    print(
        f"share     {share:8.3f}, or {means_ms['unrecorded'] / means_ms[baseline]:.3f} without the recording"
    )
    return share > MOST_SHARE


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
