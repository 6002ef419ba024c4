"""Scaper's JAMS files: the foreground events of one generated soundscape."""

import re
from pathlib import Path

import numpy as np

from sedkit.core.errors import InputError
from sedkit.core.events import MAX_SECONDS
from sedkit.formats.rows import Rows
from sedkit.formats.table import Table, parse_json

_NAMESPACES = ("scaper", "sound_event")  # the second before Scaper 1.0
_CUT_OFF = re.compile(r"(_nOn|_nOff){1,2}$")  # DESED's marks on sounds that lack an edge


def read_jams(path: Path, text: str) -> Rows:
    document = parse_json(path, text)
    try:
        ours = [one for one in document["annotations"] if one["namespace"] in _NAMESPACES]
        items = {
            number: (item["time"], item["duration"], item["value"]["label"])
            for number, item in enumerate(ours[0]["data"], 1)
            if item["value"]["role"] == "foreground"
        }
    except (LookupError, TypeError) as error:
        raise InputError(
            f"{path}: is not a JAMS file from Scaper. It needs an annotation in the namespace "
            "'scaper', whose items have a time, a duration, and a value with a label and a role."
        ) from error
    rows = [["" if cell is None else str(cell) for cell in item] for item in items.values()]
    table = Table(path, ["time", "duration", "label"], rows, list(items), separator="")
    onset = table.seconds("time")
    offset = np.minimum(onset + table.seconds("duration"), MAX_SECONDS).round(9)
    labels = [_CUT_OFF.sub("", label) for label in table.names("label")]
    return Rows(table, [""] * len(rows), onset, offset, labels, np.ones(len(rows)))
