"""Predicting into a file or folder."""

from pathlib import Path

from sedkit.core.errors import InputError, choices, log
from sedkit.core.files import PathLike
from sedkit.formats.labels import write_events
from sedkit.formats.scores import check_score_folder, write_scores, write_store
from sedkit.inference.model import Model, load
from sedkit.inference.sources import Audio

EVENT_FORMATS = ("tsv", "csv", "json")
SCORE_FORMATS = {"scores": write_scores, "store": write_store}


def predict(
    model: Model | PathLike,
    audio: Audio,
    output: PathLike,
    format: str | None = None,
    threshold: float | None = None,
    raw: bool = False,
    force: bool = False,
    sample_rate: int | None = None,
) -> Path:
    """Write events (tsv, csv, json) or frame scores (scores, store) to `output`.

    With no `format`, the extension decides, and otherwise it is tsv. Nothing is replaced
    unless `force`.
    """
    output = Path(output)
    suffix = output.suffix.lower().lstrip(".")
    format = format or (suffix if suffix in (*EVENT_FORMATS, *SCORE_FORMATS) else "tsv")
    _check_output(output, format, force)
    if format in SCORE_FORMATS and threshold is not None:
        raise InputError("A threshold applies to events, not to scores. Leave it out.")
    model = model if isinstance(model, Model) else load(model)
    if format in SCORE_FORMATS:
        scores = model.predict(audio, sample_rate, raw)
        SCORE_FORMATS[format](scores, output)
        log.info(f"Scored {len(scores)} recordings.")
    else:
        events = model.detect(audio, sample_rate, threshold, raw)
        write_events(events, output, format)
        log.info(f"Found {len(events)} events in {len(events.clips)} recordings.")
    return output


def _check_output(output: Path, format: str, force: bool) -> None:
    if format not in (formats := (*EVENT_FORMATS, *SCORE_FORMATS)):
        raise InputError(f"'{format}' is not an output format. {choices(format, formats)}")
    if format == "scores":
        check_score_folder(output)
    elif output.is_dir():
        raise InputError(f"{output}: is a folder. Give a file name, or pass --format scores.")
    used = any(output.iterdir()) if output.is_dir() else output.exists() and output.stat().st_size
    if used and not force:
        raise InputError(f"{output}: already exists. Choose another name, or pass --force.")
