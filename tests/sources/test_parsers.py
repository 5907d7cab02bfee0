"""Properties of the parsers of kernel files and names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeagent.model.cgroup import DeviceIo, Pressure, Psi
from nodeagent.model.network import Interface
from nodeagent.sources import log_names
from nodeagent.sources.cgroup import names, parse, v1, v2
from nodeagent.sources.network import parse_default_interface, parse_net_dev

counters = st.integers(0, 2**64 - 1)
keys = st.from_regex(rb"[a-c_]{1,4}", fullmatch=True)
dns_labels = st.from_regex(r"[a-z0-9]([a-z0-9-]{0,8}[a-z0-9])?", fullmatch=True)
container_ids = st.binary(min_size=32, max_size=32).map(bytes.hex)
uids = st.uuids().map(str) | st.uuids().map(lambda uid: uid.hex)


@given(st.dictionaries(keys, counters), keys, st.integers(0, 200))
def test_a_key_is_found_whole_or_not_at_all(values, wanted, cut):
    text = b"".join(b"%b %d\n" % pair for pair in values.items())
    assert parse.keyed(text, wanted) == [values.get(wanted)]
    assert parse.keyed(text[:cut], wanted)[0] in (None, values.get(wanted))


@given(counters, st.integers(0, 20))
def test_a_number_cut_short_is_unknown(value, cut):
    text = b"%d\n" % value
    assert parse.number(text) == value
    assert parse.number(text[:cut]) in (None, value)


@pytest.mark.parametrize("text", [b"max\n", b"9223372036854771712\n", b"-1\n", b"", b"1_0\n", b"1.5\n"])
def test_no_limit(text):
    assert parse.limit_bytes(text) is None


@given(counters, st.integers(0, 10000))
def test_pressure_with_no_full_line(total, hundredths):
    share = hundredths / 100
    text = f"some avg10={share:.2f} avg60=0.00 avg300=1.00 total={total}\n".encode()
    assert parse.psi(text) == Psi(some=Pressure(total, share, 0, 1))


@given(
    st.just(0) | counters, st.just(0) | counters, st.lists(st.sampled_from([0, 0.01]), min_size=6, max_size=6)
)
def test_pressure_keeps_its_totals_and_every_average(some_us, full_us, shares):
    line = "{} avg10={:.2f} avg60={:.2f} avg300={:.2f} total={}\n".format
    for some, full in ((shares[:3], shares[3:]), ([0, 0, 0], [0, 0, 0])):
        text = line("some", *some, some_us) + line("full", *full, full_us)
        assert parse.psi(text.encode()) == Psi(Pressure(some_us, *some), Pressure(full_us, *full))


@given(st.lists(st.builds(DeviceIo, *[counters] * 6), unique_by=lambda io: (io.major, io.minor), max_size=3))
def test_io_reads_the_same_on_both_versions(devices):
    stat = sizes = counts = ""
    for io in devices:
        number = f"{io.major}:{io.minor}"
        stat += (
            f"{number} rbytes={io.read_bytes} wbytes={io.write_bytes} rios={io.reads} wios={io.writes} x=0\n"
        )
        sizes += f"{number} Read {io.read_bytes}\n{number} Write {io.write_bytes}\n{number} Total 1\n"
        counts += f"{number} Read {io.reads}\n{number} Write {io.writes}\n"
    assert parse.io_stat(stat.encode()) == parse.blkio(sizes.encode(), counts.encode()) == tuple(devices)


@given(st.lists(counters, min_size=16, max_size=16), st.sampled_from(["", " ", "   "]))
def test_net_dev_columns(numbers, gap):
    text = "".join(f"  {name}:{gap}{' '.join(map(str, numbers))}\n" for name in ("LO", "docker0", "cali1"))
    assert parse_net_dev(text.encode()) == (Interface("cali1", *numbers[:4], *numbers[8:12]),)


@given(uids, st.sampled_from(["kubepods", "kubepods-burstable", "kubelet-kubepods-besteffort"]))
def test_a_pods_uid_under_both_drivers(uid, stem):
    assert names.pod_uid(f"pod{uid}") == names.pod_uid(f"{stem}-pod{uid.replace('-', '_')}.slice") == uid


@given(container_ids)
def test_a_containers_id_under_each_runtime(found):
    for form in ("{}", "crio-{}", "crio-{}.scope", "cri-containerd-{}.scope", "docker-{}.scope"):
        assert names.container_id(form.format(found)) == found
    for form in ("crio-conmon-{}.scope", "{}.mount", "{}0"):
        assert names.container_id(form.format(found)) is None


@given(dns_labels, dns_labels, dns_labels, uids, container_ids)
def test_log_names(namespace, pod, container, uid, found):
    assert log_names.parse_pod_dir(f"{namespace}_{pod}_{uid}") == (uid, (namespace, pod))
    assert log_names.parse_container_link(f"{pod}_{namespace}_{container}-{found}.log") == (
        found[:12],
        container,
    )


@given(st.binary().filter(lambda raw: b"\n" not in raw))
def test_text_with_no_whole_line_gives_nothing(raw):
    for parser in (
        parse.number,
        parse.pids,
        parse.psi,
        parse.io_stat,
        parse_net_dev,
        parse_default_interface,
    ):
        assert not parser(raw)
    assert parse.cpu_max(raw) == (None, None)


@given(
    st.lists(st.permutations([b"anon 1\n", b"file 22\n", b"slab 3\n", b"file_dirty 4\n", b"x\n", b"anon"]))
)
def test_a_learnt_layout_gives_what_a_search_gives(files):
    for keys in ([b"file", b"anon"], [b"kernel", b"file", b"shmem", b"anon"]):
        learning = parse.Keyed(*keys)
        for text in map(b"".join, files):
            for variant in (text, text, text[:-1], text + b"shmem 5\n", text.replace(b"slab", b"kernel")):
                assert list(learning.parse(variant)) == parse.keyed(variant, *keys)


@pytest.mark.parametrize(
    ("version", "stat", "refaults"),
    [
        (2, b"workingset_refault_anon 3\nworkingset_refault_file 40\n", 43),
        (2, b"workingset_refault 7\nworkingset_activate 1\n", 7),
        (2, b"anon 1\n", None),
        (1, b"total_workingset_refault_anon 3\ntotal_workingset_refault_file 40\n", 43),
        (1, b"total_rss 1\n", None),
    ],
)
def test_refaults_are_read_under_each_kernels_names(version, stat, refaults):
    usage = b"4096\n"
    memory = v1.parse_memory(usage, stat, b"") if version == 1 else v2.parse_memory(usage, stat, None, False)
    assert memory.refaults == refaults
