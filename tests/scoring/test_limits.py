"""Limits on input, and seeded fuzzing of the readers."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedkit import InputError
from sedkit.core.events import Event, Events
from sedkit.core.yamlfile import parse_yaml, read_yaml
from sedkit.formats import rows, table
from sedkit.formats.audacity import write_audacity
from sedkit.formats.labels import read_labels, write_events
from sedkit.formats.raven import write_raven
from sedkit.formats.scores import read_scores

HEADER = "filename\tonset\toffset\tevent_label\n"
SEEDED = settings(derandomize=True, max_examples=60, deadline=None)
ITEM = {"time": 1.5, "duration": 2, "value": {"label": "owl", "role": "foreground"}}
SAMPLES = {
    "dcase.tsv": HEADER + "a.wav\t0.5\t1\tDog\nb.wav\t\t\t\n",
    "soft.csv": "filename,onset,offset,label,confidence,group\na,0,2,car,0.4,x\na,1,3,car,0.9,x\n",
    "weak.tsv": "filename\tevent_labels\na.wav\tDog,Cat\n",
    "list.json": json.dumps([{"filename": "a", "onset": 0, "offset": 1, "event_label": "x"}]),
    "audacity.txt": "0.5\t1.5\towl\n\\\t100\t200\n2\t3\tjay\n",
    "maestro.txt": "0\t1\tdoor opens/closes\t0.25\n1\t2\tcar\t0.75\n",
    "raven.txt": "Selection\tView\tBegin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)"
    "\tKind\n1\tWaveform 1\t11\t12\ta.wav\t1\towl\n2\tWaveform 1\t21\t22.5\tb.wav\t1\tjay\n",
    "scaper.jams": json.dumps({"annotations": [{"namespace": "scaper", "data": [ITEM]}]}),
    "config.yaml": "a: &x {b: [1, 2.5, 2001-01-01], c: !!int 3}\nd: {<<: *x}\n",
}
PIECES = [
    *"\t\n\r,;| \"'\\#-.:0{}[]&*!\0\ufeffé",
    "nan",
    "1e308",
    "-1e308",
    "9" * 30,
    "null",
    "\\ud800",
]


def mutated(text, rng):
    data = text.encode()
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(data))
        spare = rng.choice([rng.choice(PIECES).encode()] * 5 + [b"", data[start:][:20], b"\xff"])
        data = data[:start] + spare + data[start + rng.choice([0, 0, 1, 2, 8, 999]) :]
    return data


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_sound_labels_or_a_message_that_names_it(name, tmp_path):
    rng, path, refused, rounds = random.Random(name), tmp_path / name, 0, 150
    for _ in range(rounds):
        path.write_bytes(mutated(SAMPLES[name], rng))
        try:
            labels = read_yaml(path) if name.endswith("yaml") else read_labels(path, [])
        except InputError as error:
            assert name in str(error)
            refused += 1
            continue
        if not name.endswith("yaml") and (events := labels.truth) is not None:
            assert ((events.onset >= 0) & (events.offset > events.onset)).all()
            assert all(events.classes[label] for label in events.label)
            write_events(events, tmp_path / "out.tsv")
    assert 0 < refused < rounds


WORDS = st.sampled_from(["0", "NA", "no", "=1+1", "'@x", 'a "b"', '"c" d', "é, f; g", "#1", "\\"])
SPANS = st.tuples(st.integers(0, 36_000_000), st.integers(1, 5000), WORDS)


@SEEDED
@given(st.lists(SPANS, max_size=6), st.sampled_from(["audacity", "raven", "tsv", "csv", "json"]))
def test_every_format_reads_back_what_was_written(tmp_path_factory, spans, format):
    rows = [Event(start / 1000, (start + size) / 1000, word) for start, size, word in spans]
    events = Events.from_clips({"a": rows}).cleaned("")[0]
    path = tmp_path_factory.getbasetemp() / f"a.{format if len(format) < 5 else 'txt'}"
    if format == "audacity":
        write_audacity(events.by_clip()["a"], path)
    elif format == "raven":
        write_raven(events.by_clip()["a"], path, 8000)
    else:
        write_events(events, path, format)
    assert read_labels(path).events.by_clip() == events.by_clip()


SOFT = st.tuples(st.integers(0, 9), st.integers(0, 4), st.sampled_from("ab"), st.integers(1, 9))


@SEEDED
@given(st.lists(st.lists(SOFT, max_size=8), min_size=2, max_size=2))
def test_soft_labels_flatten_and_harden_as_on_a_grid(clips):
    def grid(events):
        levels, cover = np.zeros((2, 2, 2, 14))
        for clip, found in enumerate(events.by_clip().values()):
            for e in found:
                cells = clip, "ab".index(e.label), slice(round(10 * e.onset), round(10 * e.offset))
                levels[cells] = np.maximum(levels[cells], e.confidence)
                cover[cells] += 1
        return levels, cover.max()

    events = Events.from_clips(
        {
            str(i): [(a / 10, (a + size) / 10, name, level / 10) for a, size, name, level in spans]
            for i, spans in enumerate(clips)
        }
    )
    (levels, _), (flat, depth) = grid(events), grid(events.flattened())
    assert (flat == levels).all() and depth <= 1
    assert (grid(events.hardened())[0] == (levels > 0.5)).all()
    assert len(events.hardened()) == (np.diff(1 * (levels > 0.5), prepend=0) == 1).sum()


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.tsv").open("wb") as file:
        file.write(b"onset\toffset\tDog\n")
        file.truncate(3 << 30)
    for read, limit in ((read_labels, "256 MiB"), (read_scores, "2 GiB"), (read_yaml, "256 KiB")):
        with pytest.raises(InputError, match=f"big.tsv: is over {limit}"):
            read(tmp_path / "big.tsv")


TOO_MUCH = {
    "classes": ("t.tsv", HEADER + "".join(f"a\t0\t1\t{i}\n" for i in range(rows.MAX_CLASSES + 1))),
    "characters": ("t.txt", "0\t1\t" + "x" * (rows.MAX_LABEL + 1)),
    "cells": ("t.tsv", HEADER[:-1] + "\tx" * 5000 + "\na" * (table.MAX_CELLS // 5000)),
    "columns": ("t.json", json.dumps([{"filename": "a", "label": "x", i: 0} for i in range(8000)])),
    "nested too deeply": ("t.jams", "[" * 100_000),
    "too long a number": ("t.json", f"[{'1' * 5000}]"),
}


@pytest.mark.parametrize("problem", TOO_MUCH)
def test_labels_past_a_limit_are_refused(problem, tmp_path):
    name, text = TOO_MUCH[problem]
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{problem}"):
        read_labels(tmp_path / name)


def chain(levels, copies):
    lines = (f"k{i + 1}: &k{i + 1} [{', '.join([f'*k{i}'] * copies)}]" for i in range(levels))
    return "k0: &k0 [x]\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (chain(9, 10), "line 6: holds over 100,000 values"),
        (chain(40, 1), "nested over 32 levels"),
        ("a: " + "[" * 5000, "nested over 32 levels"),
        ("a: &a [*a]", "holds itself"),
        ("a: 1\nb: {a: a}\na: 2", "line 3: the key 'a' is given twice"),
        ("a: !!python/name:os.getcwd", "not valid YAML"),
        ("a: 2020-13-45", "not valid YAML"),
    ],
    ids=range(7),
)
def test_yaml_past_a_limit_is_refused(text, message):
    with pytest.raises(InputError, match=f"^mine.*{message}"):
        parse_yaml(text, "mine")


def test_yaml_within_the_limits_keeps_its_aliases():
    assert parse_yaml("a: &x {b: 1}\nc: {<<: *x, b: 2}", "") == {"a": {"b": 1}, "c": {"b": 2}}
    assert parse_yaml("[" * 32 + "1" + "]" * 32, "")
