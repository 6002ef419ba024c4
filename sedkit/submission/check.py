"""Whether a package is fit to hand in."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sedkit.core.errors import InputError, choices, some
from sedkit.core.files import PathLike
from sedkit.formats.classes import DESED_CLASSES
from sedkit.submission import meta as metas
from sedkit.submission import rules
from sedkit.submission.contents import Tree, open_package
from sedkit.submission.tables import check_event_list, check_score_file


@dataclass(frozen=True)
class Verdict:
    format: str
    systems: tuple[str, ...]
    problems: tuple[str, ...]
    notices: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


def _folders(tree: Tree) -> dict[str, Tree]:
    return {name: inner for name, inner in tree.items() if isinstance(inner, dict)}


def _is_system(tree: Tree) -> bool:
    return any(name.endswith((".meta.yaml", ".output")) for name in tree)


def _task_folder(tree: Tree) -> Tree:
    """The systems may lie at the top, or within a folder for the task or for the whole package."""
    while not any(map(_is_system, (folders := _folders(tree)).values())):
        inner = [folders[name] for name in folders if name.lower() in ("task4", "task4a")]
        if len(inner := inner or list(folders.values())) != 1:
            break
        tree = inner[0]
    return tree


def _year(systems: dict[str, Tree]) -> str:
    runs = any(re.search(r"_run\d", name) for system in systems.values() for name in system)
    if any("_task4a_" in label for label in systems):
        return "2023"
    lists = any(rules.lists_folder(label) in system for label, system in systems.items())
    return "2022" if lists and not runs else "2024"


@dataclass
class _Checker:
    year: str
    problems: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """What a well-formed package still lacks for the challenge itself."""
    notices: list[str] = field(default_factory=list)
    first: tuple[str, set[str]] | None = None
    """The first score folder, and its files."""
    classes: set[str] = field(default_factory=set)

    def package(self, tree: Tree) -> None:
        systems = _folders(tree)
        if not systems:
            self.problems.append("There is no system. Each is a folder named after its label.")
        if len(systems) > rules.MOST_SYSTEMS:
            self.problems.append(f"There are {len(systems)} folders. Keep {rules.MOST_SYSTEMS}.")
            return
        if len(systems) > rules.USUAL_SYSTEMS:
            self.notices.append(f"The general rule allows {rules.USUAL_SYSTEMS} systems.")
        reports = {n: r for n, r in tree.items() if n.endswith(".pdf") and callable(r)}
        if not reports:
            self.gaps.append("There is no report. Add a .pdf file beside the systems.")
        for name, read in reports.items():
            if b"%PDF-" not in read()[:1024]:
                self.problems.append(f"{name}: is no PDF. Export the report as one.")
        for label, system in systems.items():
            self.system(label, system)
        if self.year == "2024" and self.first and (clips := len(self.first[1])) != rules.CLIPS_2024:
            self.gaps.append(f"There are {clips} clips. The 2024 set has {rules.CLIPS_2024}.")

    def system(self, label: str, system: Tree) -> None:
        task = rules.task(self.year)
        if not re.fullmatch(rf"[^_.]+_[^_.]+_({task}|task4)_\d+", label):
            self.problems.append(f"{label}: a system is named Lastname_Institute_{task}_NUMBER.")
            return
        self.meta(label, system)
        if self.year == "2022":
            self.lists(f"{label}/{(name := rules.lists_folder(label))}", system.get(name))
            return
        digests = []
        for run in rules.RUNS:
            name, raw = rules.run_folder(label, run), rules.run_folder(label, run, raw=True)
            digests.append(self.scores(f"{label}/{name}", system.get(name)))
            if raw in system:
                self.scores(f"{label}/{raw}", system[raw])
            else:
                self.notices.append(f"{label}/{raw}: is missing. The organisers ask for it.")
        if None not in digests and len(set(digests)) < len(digests):
            self.notices.append(
                f"{label}: has equal runs. The rules ask for independent trainings."
            )

    def meta(self, label: str, system: Tree) -> None:
        read, where = system.get(rules.meta_file(label)), f"{label}/{rules.meta_file(label)}"
        if not callable(read):
            self.problems.append(f"{where}: is missing. Add it.")
            return
        try:
            meta = metas.parse_meta(read(), where)
        except InputError as error:
            self.problems.append(str(error))
            return
        faults = [*metas.naming_faults(meta, label), *metas.system_faults(meta)]
        self.problems += [f"{where}: {fault}" for fault in faults]
        self.gaps += [f"{where}: {gap}" for gap in metas.gaps(meta, self.year)]
        if len(str(metas.get(meta, "submission.abbreviation"))) > rules.LONGEST_ABBREVIATION:
            self.notices.append(f"{where}: the abbreviation should have up to 10 characters.")
        if self.year != "2022" and not metas.has_energy(meta):
            self.notices.append(f"{where}: lacks energy figures, which {self.year} requires.")

    def _files(self, where: str, folder: object) -> dict[str, Callable[[], bytes]]:
        if not isinstance(folder, dict):
            self.problems.append(f"{where}: is missing or empty. Add the system's output.")
            return {}
        files = {n: read for n, read in folder.items() if n.endswith(".tsv") and callable(read)}
        if strays := sorted(folder.keys() - files.keys()):
            self.problems.append(f"{where}: may hold only .tsv files. Remove {some(strays)}.")
        return dict(sorted(files.items()))

    def lists(self, where: str, folder: object) -> None:
        files = self._files(where, folder)
        for name, read in files.items():
            try:
                self.classes |= check_event_list(read())
            except InputError as error:
                self.problems.append(f"{where}/{name}: {error}")
                return
        if other := sorted(self.classes - set(DESED_CLASSES)):
            self.gaps.append(f"The lists have classes that DESED lacks: {some(other, 3)}.")
        if 0 < len(files) < 50:
            self.notices.append(f"{where}: has {len(files)} thresholds. The baseline has 50.")

    def scores(self, where: str, folder: object) -> bytes | None:
        """A digest of the folder, if it has no fault. Only its first faulty file is named."""
        if not (files := self._files(where, folder)):
            return None
        self.first = self.first or (where, set(files))
        if odd := sorted(self.first[1] ^ files.keys()):
            self.problems.append(f"Only one of {self.first[0]} and {where} has {some(odd)}.")
        digest, classes = hashlib.sha256(), None
        for name, read in files.items():
            try:
                own = check_score_file(data := read())
                if own != (classes := classes or own):
                    raise InputError("has other classes, or another order, than the first file.")
            except InputError as error:
                self.problems.append(f"{where}/{name}: {error}")
                return None
            digest.update(data)
        self.classes |= set(classes or ())
        wanted = rules.CLASSES_2024 if self.year == "2024" else DESED_CLASSES
        if absent := [name for name in wanted if name not in (classes or ())]:
            self.gaps.append(f"The scores lack classes of {self.year}: {some(absent, 3)}.")
        return digest.digest()


def check_submission(
    path: PathLike, format: str | int | None = None, strict: bool = False
) -> Verdict:
    """Check a package, zipped or not. Its year is told from its layout, unless `format` gives it.

    What a well-formed package lacks for the challenge itself (report, authors, the official clips
    and classes) is a problem if `strict`, and in a 2024 package with DESED's classes. Otherwise
    it is a notice.
    """
    if format is not None and str(format) not in rules.YEARS:
        raise InputError(f"'{format}' is no format to check. {choices(str(format), rules.YEARS)}")
    with open_package(Path(path)) as whole:
        tree = _task_folder(whole)
        checker = _Checker(str(format or _year(_folders(tree))))
        checker.package(tree)
    entered = checker.year == "2024" and not checker.classes.isdisjoint(DESED_CLASSES)
    gaps = list(dict.fromkeys(checker.gaps))
    if strict or entered:
        checker.problems += gaps
    else:
        checker.notices[:0] = [f"Not ready for the challenge: {gap}" for gap in gaps]
    systems = tuple(_folders(tree))
    return Verdict(checker.year, systems, tuple(checker.problems), tuple(checker.notices))
