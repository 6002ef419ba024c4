"""One HTML page that shows how well systems do, and where they fail. No torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sedkit.core.audio import find_audio
from sedkit.core.errors import InputError
from sedkit.core.files import PathLike, atomic
from sedkit.core.ids import match_ids
from sedkit.metrics.criteria import require
from sedkit.metrics.inputs import Predictions, Truth, load_truth
from sedkit.reporting.page import render
from sedkit.reporting.systems import named, score_systems
from sedkit.reporting.worst import worst_clips

MAX_WORST = 200


def report(
    predictions: Predictions | Sequence[Predictions] | Mapping[str, Predictions],
    truth: Truth,
    output: PathLike,
    *,
    audio: PathLike | None = None,
    title: str = "Sound event detection report",
    worst: int = 8,
    bootstrap: int = 200,
    force: bool = False,
    **options: Any,
) -> Path:
    """Score one or several systems, and write a page that needs no other file and no network.

    A list holds several systems, and a mapping also names them. `audio` gives the `worst` clips
    a spectrogram and a play button. The other options are those of `score`.
    """
    output = Path(output)
    if output.is_dir():
        raise InputError(f"{output}: is a folder. Give a file name, such as report.html.")
    if output.exists() and output.stat().st_size and not force:
        raise InputError(f"{output}: already exists. Choose another name, or pass --force.")
    require("The number of worst clips", worst, 0, MAX_WORST)
    files: dict[str, Path] = {}
    if audio is not None:
        found, listed = find_audio(Path(audio)), load_truth(truth, [])[0].clips
        files = {clip: found[name] for clip, name in match_ids(listed, found).items()}
        if not files:
            raise InputError(f"{audio}: holds none of the truth's clips. Check --audio.")
    systems = score_systems(named(predictions), truth, audio, files, bootstrap, options)
    page = render(title, systems, worst_clips(systems, files, worst))
    with atomic(output) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return output
