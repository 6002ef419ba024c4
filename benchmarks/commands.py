"""Time every command and public Python call at three sizes, start-up included.

    python benchmarks/commands.py [CASE...] [--clips 20 1000 10000] [--workdir DIR] [--only cli]

The inputs are generated, and stay in `--workdir` for the next time. 10,000 clips need 10 GB there.
"""

import argparse
import shlex
import shutil
import tempfile
from pathlib import Path

from timing import run_python

DATA = "--audio clips --labels clips.tsv"
KEYS = "audio='clips', labels='clips.tsv'"
LOAD = "model = sedkit.load('../model')"
STREAM = f"""{LOAD}; import soundfile; stream = sedkit.Stream(model, 16000)
for chunk in soundfile.blocks('long.wav', 1600, dtype='float32'): stream.feed(chunk)
stream.finish()"""
# Each case has a command, a Python program or both. They write only to `out`.
SIZED = {
    "check": (f"check {DATA}", f"sedkit.check({KEYS})"),
    "synth": (
        "synth --foreground ../bank -n {clips} -o out",
        "sedkit.synthesise('../bank', 'out', clips={clips})",
    ),
    "train": (
        f"train {DATA} --max-steps 20 -o out",
        f"sedkit.train({KEYS}, max_steps=20, output='out')",
    ),
    "pretrain": (
        "pretrain --audio words --max-steps 20 -o out",
        "sedkit.pretrain(audio='words', max_steps=20, output='out')",
    ),
    "probe": ("probe ../encoder --labels words", "sedkit.probe('../encoder', labels='words')"),
    "predict": ("predict ../model clips -o out", "sedkit.predict('../model', 'clips', 'out')"),
    "predict-scores": (
        "predict ../model clips -o out --format scores",
        f"{LOAD}; model.predict('clips').to_events().to_frame()",
    ),
    "predict-long": ("predict ../model long.wav -o out", f"{LOAD}; model.detect('long.wav')"),
    "classify": (
        "predict ../classifier words -o out",
        "sedkit.load('../classifier').classify('words')",
    ),
    "stream": (None, STREAM),
    "score": ("score scores --truth clips.tsv", "sedkit.score('scores', 'clips.tsv')"),
    "score-events": (
        "score events.tsv --truth clips.tsv --audio clips",
        "sedkit.score('events.tsv', 'clips.tsv', audio='clips')",
    ),
    "compare": (
        "compare scores store --truth clips.tsv",
        "sedkit.compare('scores', 'store', 'clips.tsv')",
    ),
    "report": (
        "report store --truth clips.tsv --audio clips -o out",
        "sedkit.report('store', 'clips.tsv', 'out', audio='clips')",
    ),
    "pack": ("pack scores -o out", None),
    "unpack": ("unpack store -o out", None),
    "tune": (
        "tune ../model --scores store --labels clips.tsv -o out",
        "sedkit.tune('../model', scores='store', labels='clips.tsv', output='out')",
    ),
    "ensemble": (
        "ensemble scores store -o out",
        "sedkit.ensemble(['scores', 'store'], 'out')",
    ),
    "submit": ("submit entry.yaml -o out", "sedkit.submit('entry.yaml', 'out')"),
    "submit-check": (
        "submit --check package/task4.zip",
        "sedkit.check_submission('package/task4.zip')",
    ),
}
FIXED = {
    "help": ("--help", "pass"),
    "predict-one": (
        "predict ../model clips/clips_0000.wav -o out",
        f"{LOAD}; model.detect('clips/clips_0000.wav')",
    ),
    "export": ("export ../model out", "sedkit.export('../model', 'out')"),
    "import": (
        "import ../crnn.ckpt --scaling unit -o out",
        "sedkit.import_checkpoint('../crnn.ckpt', 'out', scaling='unit')",
    ),
    "run": ("run demo --workdir out", "sedkit.run('demo', 'out')"),
}


def cell(arguments, folder):
    seconds, peak, _ = run_python(*arguments, folder=folder)
    output = folder / "out"
    shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
    return f"{seconds:.3g} s, {peak:.2f} GiB"


def rows(name, forms, folders, only):
    for way, form in zip(("cli", "python"), forms, strict=True):
        if form and only in (None, way):
            cells = []
            for clips, folder in folders.items():
                text = form.format(clips=clips)
                command = ["-m", "sedkit", *shlex.split(text)] if way == "cli" else None
                cells.append(cell(command or ["-c", f"import sedkit\n{text}"], folder))
            print("|", " | ".join([name, way, *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(SIZED | FIXED))
    parser.add_argument("--clips", type=int, nargs="+", default=[20, 1000, 10000])
    parser.add_argument("--workdir", type=Path)
    parser.add_argument("--only", choices=["cli", "python"])
    options = parser.parse_args()
    if unknown := set(options.cases) - set(SIZED | FIXED):
        parser.error(f"no case {min(unknown)}. Choose from: {', '.join(SIZED | FIXED)}.")
    with tempfile.TemporaryDirectory() as temporary:
        root = (options.workdir or Path(temporary)).resolve()
        run_python(Path(__file__).with_name("inputs.py"), root, *options.clips)
        folders = {clips: root / str(clips) for clips in options.clips}
        print("| Case | Through |", " | ".join(f"{clips:,} clips" for clips in folders), "|")
        print("|---" * (2 + len(folders)) + "|")
        for name in options.cases or SIZED | FIXED:
            sizes = folders if name in SIZED else dict([min(folders.items())])
            rows(name, (SIZED | FIXED)[name], sizes, options.only)


if __name__ == "__main__":
    main()
