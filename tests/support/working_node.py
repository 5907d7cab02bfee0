"""Makes the pods of a made-up cgroup v2 node work, as those of the lab's crowd do."""

import os
import time

from tests.support.node_tree import net_dev

# The lines of a real memory.stat on Linux 6.1, in their order.
_MEMORY_KEYS = """
anon file kernel kernel_stack pagetables sec_pagetables percpu sock vmalloc shmem zswap zswapped file_mapped
file_dirty file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon active_anon inactive_file
active_file unevictable slab_reclaimable slab_unreclaimable slab workingset_refault_anon
workingset_refault_file workingset_activate_anon workingset_activate_file workingset_restore_anon
workingset_restore_file workingset_nodereclaim pgscan pgsteal pgscan_kswapd pgscan_direct pgsteal_kswapd
pgsteal_direct pgfault pgmajfault pgrefill pgactivate pgdeactivate pglazyfree pglazyfreed zswpin zswpout
thp_fault_alloc thp_collapse_alloc
""".split()  # noqa: SIM905
_NO_STALL = "avg10=0.00 avg60=0.00 avg300=0.00"
_WRITES_EVERY = 10


class WorkingNode:
    """At each `work`, every container moves its CPU, memory and CPU pressure, and every pod its network.

    One pod in ten also writes to a disk. Sandboxes rest, as real ones do.
    """

    def __init__(self, host_root):
        self._ticks = 0
        self._pods = []  # each with the directories that work, and the sandbox's net/dev
        for pod in sorted((host_root / "sys/fs/cgroup").glob("*/*/*-pod*")):
            pids = {int(path.read_text()): path.parent for path in pod.glob("*/cgroup.procs")}
            sandbox = pids.pop(sandbox_pid := min(pids))
            self._pods.append(([pod, *pids.values()], host_root / f"proc/{sandbox_pid}/net/dev"))
            for path in pod.rglob("*.pressure"):
                path.write_text(f"some {_NO_STALL} total=0\nfull {_NO_STALL} total=0\n")
            for directory in (pod, sandbox, *pids.values()):
                (directory / "memory.peak").write_text(f"{1 << 30}\n")
                (directory / "pids.current").write_text("3\n" if directory == pod else "1\n")
        self.work()
        _stop_access_times(host_root)

    def work(self):
        self._ticks += 1
        for number, (directories, network) in enumerate(self._pods):
            step = self._ticks * (1000 + number)
            files = {
                "cpu.stat": f"usage_usec {10**7 + step}\nuser_usec {step}\nsystem_usec {10**7}\n"
                "nr_periods 0\nnr_throttled 0\nthrottled_usec 0\n",
                "cpu.pressure": f"some {_NO_STALL} total={step}\nfull {_NO_STALL} total={step}\n",
                "memory.current": f"{(10**5 + step) * 4096}\n",
                "memory.stat": "".join(f"{key} {10**7 + step}\n" for key in _MEMORY_KEYS),
            }
            if number % _WRITES_EVERY == 0:
                files["io.stat"] = f"254:0 rbytes=0 wbytes={step * 4096} rios=0 wios={step} dbytes=0 dios=0\n"
            for directory in directories:
                for name, text in files.items():
                    _overwrite(directory / name, text)
            _overwrite(network, net_dev(lo=step, eth0=step))


def _overwrite(path, text):
    """Writes in place. Emptying the file first would make ext4 write it to the disk at once."""
    with path.open("r+") as file:
        file.write(text)
        file.truncate()


def _stop_access_times(root):
    """Dates each file's last access ahead, so that `relatime` leaves it alone.

    Otherwise the first reader after a write pays for the inode's update, which no cgroup file costs.
    """
    ahead_ns = time.time_ns() + 86400 * 10**9
    for path in root.rglob("*"):
        if path.is_file():
            os.utime(path, ns=(ahead_ns, path.stat().st_mtime_ns))
