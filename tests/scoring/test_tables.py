import csv

import pytest
from scoring.cases import HEADER, events, table

from sedkit import InputError
from sedkit.core.events import Event, Events
from sedkit.formats.labels import read_durations, read_labels, write_events, write_tags

CLEAN = "filename\tonset\toffset\tevent_label\na.wav\t0.5\t1.25\tDog\nb.wav\t\t\t\n"
COMMAS = CLEAN.replace("\t", ",")
SAVED = {
    "clean": CLEAN,
    "commas": COMMAS,
    "spaces": CLEAN.replace("\t", "  "),
    "decimal commas": CLEAN.replace("\t", ";").replace(".5", ",5").replace(".25", ",25"),
    "quoted decimal commas": COMMAS.replace("0.5", '"0,5"').replace("1.25", '"1,250"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "headings": "File name,Start (s),END,Label\n" + COMMAS.partition("\n")[2],
    "title": "Garden labels, by file and class\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n\t\t\t\n"),
    "comments": "# one\n" + CLEAN + "# two\n",
    "fenced": f"```\n{CLEAN}```\n",
    "two headers": CLEAN + CLEAN.partition("\n")[0],
    "padding": COMMAS.replace(",", " , "),
    "reordered": ",event_label,offset,onset,filename,notes\n0,Dog,1.25,.5,a.wav,x\n1,,,,b.wav",
    "name only": CLEAN.replace("\t\t\t", ""),
    "from R": CLEAN.replace("\t\t\t", "\tNA\tNA\tNA"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    found = read_labels(tmp_path / "t.csv").events.by_clip()
    assert found == {"a.wav": [Event(0.5, 1.25, "Dog")], "b.wav": []}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c 2 1 Dog", "the offset 1.0 is before the onset 2.0"),
        ("c nan 1 Dog", "onset is 'nan'"),
        ("c -1 1 Dog", "onset is -1"),
        ("c 1 1e12 Dog", "offset is 1e"),
        ("c 0:01 2 Dog", "onset is '0:01'"),
        ("c   Dog", "onset is empty"),
        ("c 1 2", "'event_label' is empty"),
        (" 1 2 Dog", "'filename' is empty"),
        ("c 1 2 Dog Cat", "has 5 cells"),
        ("c 1,200 1300 Dog", "the comma in onset '1,200'"),
        ('c 1 2 "Dog', "quotation marks"),
        ("c.wav,1,2,Dog", "is one cell"),
        ("c 1 2 Dog\x1b", "control character"),
    ],
)
def test_a_bad_row_is_named_by_its_line(row, message, tmp_path):
    path = table(tmp_path, "t.tsv", "Title", HEADER, "", "a 1 2 Dog", row)
    with pytest.raises(InputError, match=f"t.tsv, line 5: .*{message}"):
        read_labels(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "It is empty"),
        (b"a.wav\t1\t2\tDog\n", "needs a header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"filename,t_start,t_end,label\na,1,2,Dog\n", "has times but no 'onset' column"),
        (b"filename,onset,onset,offset,label\na,1,1,2,Dog\n", "two 'onset' columns"),
    ],
)
def test_a_bad_table_is_refused(data, message, tmp_path):
    (tmp_path / "t.tsv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "t.tsv")


def test_notices_name_the_lines(tmp_path, caplog):
    rows = ("a 2 3 Dog", "a 4 4 Cat", "b 1 9 Dog", "a 1 2.5 dog", "b 2 3 Dog", "b 5 6 Dog")
    found = read_labels(table(tmp_path, "t.tsv", HEADER, *rows)).events
    assert found.by_clip() == events(a="1-3 Dog", b="1-9 Dog").by_clip()
    assert found.classes == ("Dog",)
    for words in ("'dog' as 'Dog'", "zero-length event(s), on line(s) 3", "lines 2+5, 4+6+7"):
        assert words in caplog.text


def test_labels_stay_the_words_that_they_are(tmp_path):
    words = ("0", "007", "A", "NA", "None", "a", "no")
    strong = table(tmp_path, "s.tsv", HEADER, *(f"01 1 2 {word}" for word in words))
    weak = table(tmp_path, "w.tsv", "filename event_labels", *(f"01 {word}" for word in words))
    assert read_labels(strong).events.classes == words
    assert read_labels(weak).tags == {"01": words}


def test_weak_labels_and_groups(tmp_path):
    rows = ("a Dog,Cat,Dog north", "b  south", "a Owl ")
    labels = read_labels(table(tmp_path, "t.tsv", "filename event_labels group", *rows))
    assert labels.events is None
    assert labels.tags == {"a": ("Dog", "Cat", "Owl"), "b": ()}
    assert labels.groups == {"a": "north", "b": "south"}
    write_tags(labels.tags, tmp_path / "again.tsv")
    assert read_labels(tmp_path / "again.tsv").tags == labels.tags


def test_a_clip_cannot_have_two_durations(tmp_path):
    assert read_durations(table(tmp_path, "d.tsv", "filename duration", "a 9", "a 9")) == {"a": 9}
    with pytest.raises(InputError, match=r"line 3: a has duration 8\.0 here, but 9\.0 above"):
        read_durations(table(tmp_path, "d.tsv", "filename duration", "a 9", "a 8"))


@pytest.mark.parametrize("format", ["tsv", "csv", "json"])
def test_written_events_read_back(format, tmp_path):
    labels = ["=1+1", "'=x", "'tis", 'a "b", c', "Café; ß", "NA"]
    sure = 1.0 if format == "tsv" else 0.75
    clips = {"-a.wav": [Event(i, i + 0.5, name, sure) for i, name in enumerate(labels)], "@b": []}
    for written in (clips, {}):
        write_events(Events.from_clips(written), tmp_path / f"t.{format}", format)
        assert read_labels(tmp_path / f"t.{format}").events.by_clip() == written


def test_csv_holds_no_formula_and_tsv_is_plain_dcase(tmp_path):
    found = Events.from_clips({"-a.wav": [Event(0.1 + 0.2, 1, "=SUM(A1)")], "b.wav": []})
    write_events(found, tmp_path / "t.csv", "csv")
    write_events(found, tmp_path / "t.tsv")
    cells = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1]
    assert cells == ["'-a.wav", "0.3", "1.0", "'=SUM(A1)", "1.0"]
    lines = (tmp_path / "t.tsv").read_text().replace("\t", " ").splitlines()
    assert lines == [HEADER, "-a.wav 0.3 1.0 =SUM(A1)", "b.wav   "]
