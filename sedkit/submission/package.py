"""Building a package from an entry."""

import shutil
import zipfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sedkit.config import merge
from sedkit.core.audio import find_audio
from sedkit.core.errors import InputError, log, some
from sedkit.core.files import PathLike, atomic, visible_files
from sedkit.formats.labels import write_events
from sedkit.submission import meta, rules
from sedkit.submission.check import check_submission
from sedkit.submission.energy import Meter, can_measure
from sedkit.submission.entry import Entry, System, read_entry


def submit(entry: Mapping[str, Any] | PathLike, output: PathLike, force: bool = False) -> Path:
    """Build the package that an entry file, or a mapping with its keys, describes.

    Returns the zip in `output`, beside which the same files lie unpacked. For the format csv it
    returns `output`, which has a table for each system. What the package still lacks is logged.
    """
    plan, output = read_entry(entry), Path(output)
    if output.exists() and not output.is_dir():
        raise InputError(f"{output}: is a file. Give a folder for the package.")
    task, files = rules.task(plan.format), _evaluation_files(plan.audio)
    systems = {f"{plan.team}_{task}_{n}": system for n, system in enumerate(plan.systems, 1)}
    if plan.format == "csv":
        _write_tables(systems, files, output, force)
        return output
    folder, archive = output / task, output / f"{task}.zip"
    _check_free([folder, archive], force)
    if strays := [p.name for p in folder.glob("*") if not _was_written(p, plan)]:
        raise InputError(f"{folder}: holds {some(strays)}, which would be lost. Move that away.")
    with atomic(archive) as new_archive, atomic(folder) as new_folder:
        _write_package(plan, systems, files, new_folder)
        with zipfile.ZipFile(
            new_archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as zipped:
            for name, path in visible_files(new_folder).items():
                zipped.write(path, f"{task}/{name}")
    verdict = check_submission(folder, plan.format)
    for line in (*(f"To mend before upload: {p}" for p in verdict.problems), *verdict.notices):
        log.warning(line)
    return archive


def _evaluation_files(folder: Path) -> list[Path]:
    """Outputs are named after the files alone."""
    files = list(find_audio(folder).values())
    if twice := [stem for stem, count in Counter(path.stem for path in files).items() if count > 1]:
        raise InputError(f"{folder}: has several files named {some(twice)}. Give one set of clips.")
    return files


def _check_free(paths: list[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise InputError(f"{path}: already exists. Choose another folder, or pass --force.")


def _report_name(entry: Entry) -> str:
    return f"{entry.team}_{rules.task(entry.format)}.technical_report.pdf"


def _was_written(path: Path, entry: Entry) -> bool:
    """Whether a file in an earlier package can be made again. A report put there by hand cannot."""
    if path.is_dir():
        return (path / rules.meta_file(path.name)).is_file()
    return path.name == ".DS_Store" or (bool(entry.report) and path.name == _report_name(entry))


def _write_tables(systems: dict[str, System], files: list[Path], output: Path, force: bool) -> None:
    from sedkit.submission.systems import load_runs

    models = {output / f"{label}.csv": load_runs(system)[0] for label, system in systems.items()}
    _check_free(list(models), force)
    for path, model in models.items():
        write_events(model.detect(files), path, "csv")


def _write_package(entry: Entry, systems: dict[str, System], files: list[Path], root: Path) -> None:
    """All input is read before the first prediction, so that a slip in it costs no time."""
    described = {label: meta.describe(entry, system, label) for label, system in systems.items()}
    for label, system in systems.items():
        for fault in meta.naming_faults(merge(described[label], system.meta), label):
            raise InputError(f"{label}: {fault}")
        names = Counter([rules.meta_file(label), *(path.name for path in system.files)])
        if twice := [name for name, count in names.items() if count > 1]:
            raise InputError(f"{label}: files: two would be named {some(twice)}. Rename one.")
    measures_energy = can_measure(entry.energy)
    from sedkit.submission.systems import load_runs, measure, read_set, write_outputs

    runs = {label: load_runs(system) for label, system in systems.items()}
    sets = {
        classes: [read_set(given, classes) for given in (entry.devtest, entry.maestro)]
        for classes in {models[0].classes for models in runs.values()}
    }
    for label, system in systems.items():
        folder, models = root / label, runs.pop(label)
        folder.mkdir(parents=True)
        meter = Meter(folder, measures_energy)
        write_outputs(models, files, entry.format, folder, meter)
        measured = measure(entry, system, models, sets[models[0].classes], meter)
        filled = meta.fill(described[label], measured, system.meta, entry.format)
        (folder / rules.meta_file(label)).write_text(meta.dump_meta(filled), encoding="utf-8")
        for path in system.files:
            shutil.copyfile(path, folder / path.name)
    if entry.report:
        shutil.copyfile(entry.report, root / _report_name(entry))
