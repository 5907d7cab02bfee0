"""The disk process: answers requests on standard input until that closes."""

import os
import pickle
import resource
import sys
from functools import partial
from typing import NoReturn

from nodeagent.sources.disk.context import Context, Steps
from nodeagent.sources.disk.deleted import find_deleted_files
from nodeagent.sources.disk.files import measure_file, measure_log
from nodeagent.sources.disk.layers import measure_image_layers, measure_layers
from nodeagent.sources.disk.mounts import list_volumes, measure_filesystem, read_container_mounts
from nodeagent.sources.disk.open_files import find_hosts_open_files, find_open_files
from nodeagent.sources.disk.path_search import search_tree
from nodeagent.sources.disk.protocol import SEARCH_KINDS, Probe, Report, Request, Setup
from nodeagent.sources.disk.scheduler import Scheduler
from nodeagent.sources.disk.trees import measure_tree
from nodeagent.sources.host import HostRoot

_PROBES = {
    "filesystem": measure_filesystem,
    "volumes": list_volumes,
    "layers": measure_layers,
    "image-layers": measure_image_layers,
    "mounts": read_container_mounts,
    "deleted": find_deleted_files,
    "log": measure_log,
    "file": measure_file,
    "open": find_open_files,
    "hosts-open": find_hosts_open_files,
}


def start_probe(context: Context, probe: Probe) -> Steps:
    kind, target = probe
    if kind in _PROBES:
        return _PROBES[kind](context, target)
    return (search_tree if kind in SEARCH_KINDS else measure_tree)(context, target, kind)


class Worker:
    def __init__(self, setup: Setup) -> None:
        self._context = Context(HostRoot(setup.host_prefix or "/"), setup.kubelet_root)
        self._scheduler = Scheduler(partial(start_probe, self._context), setup.budget_cores, setup.interval_s)

    def answer(self, request: Request) -> Report:
        context = self._context
        context.kubelet_pid = request.kubelet_pid
        context.refresh_mounts()
        context.owned_dirs = request.owned_dirs
        context.explained_paths, context.hurried = request.explained_paths, request.hurried
        for container_id, pids in request.pids.items():
            if pids is None:
                del context.pids[container_id]
            else:
                context.pids[container_id] = pids
        if context.is_filling:
            context.is_filling = False
            self._scheduler.shorten_rests()
        return self._scheduler.run_round(request)._replace(has_seen_kubelet=context.has_seen_kubelet)


def main() -> NoReturn:
    # A paused walk holds two descriptors for each level.
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    try:
        _serve()
    except (EOFError, BrokenPipeError):
        os._exit(0)  # a normal exit would close paused walks, and a dead mount can block that


def _serve() -> NoReturn:
    worker = Worker(pickle.load(sys.stdin.buffer))
    while True:
        pickle.dump(worker.answer(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
