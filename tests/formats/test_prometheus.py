import math

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from nodeagent.formats.prometheus import Family, Rows, labeller, labels, render, timestamp

FAMILY = Family("things", "gauge", "Things.")
values = st.integers(0, 2**64) | st.floats(allow_nan=False, allow_infinity=False)


@given(st.text() | st.text('\\"\n,{}=n# '), values)
def test_the_clients_parser_reads_back_what_we_write(text, value):
    rendered = render(FAMILY, [(labels(pod=text, other="x"), value, timestamp(1750000000.5))])
    ((sample,),) = (family.samples for family in text_string_to_metric_families(rendered))
    assert (sample.labels, sample.value, sample.timestamp) == (
        {"pod": text, "other": "x"},
        value,
        1750000000.5,
    )


def test_unknown_values_and_their_family_are_left_out():
    assert render(FAMILY, [("", value, "") for value in (None, math.nan, math.inf)]) == ""


def test_each_known_value_keeps_its_own_labels_and_time():
    rows = Rows(f'n="{number}"' for number in range(5)).at([1, 2, 3, 4, 5.5])
    lines = rows.render(FAMILY, [None, True, math.nan, False, 2**70]).splitlines()
    assert lines[2:] == ['things{n="1"} 1 2000', 'things{n="3"} 0 4000', f'things{{n="4"}} {2**70} 5500']


def test_rows_can_be_picked_and_given_further_labels():
    rows = Rows(['a="1"', 'a="} "']).at([1, 2]).only([None, "wanted"]).each_with('b="1"', 'b="2"')
    lines = rows.render(FAMILY, [5, 6]).splitlines()
    assert lines[2:] == ['things{a="} ",b="1"} 5 2000', 'things{a="} ",b="2"} 6 2000']


@given(st.text() | st.text('\\"\n,{}=n# '))
def test_a_labeller_escapes_as_labels_does(text):
    assert labeller("pod", "other")(text, "x") == labels(pod=text, other="x")


@given(st.lists(st.tuples(st.text(), values | st.none() | st.booleans())))
def test_lines_know_their_size_before_they_are_joined(samples):
    rows = Rows(labels(pod=text) for text, _ in samples).at(range(len(samples)))
    lines = rows.lines(Family("things", "gauge", "Thé things."), [value for _, value in samples])
    assert len(lines) == len(bytes(lines))
