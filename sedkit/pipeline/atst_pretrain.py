"""The atst_pretrain recipe: an ATST from any folder of audio, and a linear probe of it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import sedkit
from sedkit.config import Section, validate
from sedkit.core.errors import InputError
from sedkit.core.files import write_json
from sedkit.corpora import Corpus, Data, load_corpus
from sedkit.pipeline.detection import set_aside, split_overrides, training_settings
from sedkit.pipeline.stages import RESULTS, Context, Stage


class Options(Section):
    config: str = "atst_frame_tiny"
    probe: Path | None = None
    """One folder per class."""
    probe_test: Path | None = None
    """The same, to score on. By default some of `probe` are held out."""


def stages(context: Context) -> list[Stage]:
    if context.data is None:
        raise InputError("atst_pretrain needs audio. Give its folder as --data.")
    own, changes, _ = split_overrides(context.overrides, Options.model_fields, ())
    options, audio = validate(Options, own), context.data
    run, results = context.workdir / "atst", context.workdir / RESULTS
    labelled = [path for path in (options.probe, options.probe_test) if path]

    def probe_sets() -> Corpus:
        return load_corpus(Data(labels=options.probe, val_labels=options.probe_test))

    def pretrain(afresh: bool) -> None:
        held = [clip.path for clip in probe_sets().development] if options.probe else []
        if afresh:
            set_aside(run)
        sedkit.pretrain(
            audio=audio,
            output=run,
            config=options.config,
            overrides=changes,
            test_audio=held,
            alone=True,
        )

    def probe(_: bool) -> None:
        from sedkit.training.probe import probe_corpus

        figures = sedkit.load(run / "model").card.provenance["epochs"][-1]
        if options.probe:
            figures |= asdict(probe_corpus(run / "model", probe_sets()))
        write_json(results, {"atst": figures})

    settings = training_settings(options.config, changes)
    return [
        Stage("pretrain", pretrain, [run, run / "model"], [audio, *labelled], settings),
        Stage("probe", probe, [results], [run / "model", *labelled]),
    ]


def summary(results: dict[str, Any]) -> str:
    figures = results["atst"]
    spread = f"atst: spread {figures['teacher_spread']:.2f} (0 is collapse, 1 is ideal)"
    if "accuracy" not in figures:
        return f"{spread}. For a linear probe, give probe=DIR, with one folder per class."
    return (
        f"{spread}; linear probe {figures['accuracy']:.3f} on {figures['clips']} held-out "
        f"recordings, and {figures['random_accuracy']:.3f} with random weights"
    )
