"""The generated inputs of commands.py: python inputs.py FOLDER CLIPS..."""

import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
import yaml

import sedkit
from sedkit.core.files import atomic
from sedkit.formats.scores import write_scores, write_store
from sedkit.models.importers.keys import crnn_key, head_key
from sedkit.models.network import Network
from sedkit.synth.toy import RATE, write_toy_bank, write_toy_set

LONG = 3.6  # seconds of the long recording for each clip, so that 1,000 clips go with an hour


def write_models(root):
    write_toy_bank(root / "bank", 20, 0)
    write_toy_set(root / "training", 100, "strong", 0, seconds=10)
    runs = {
        "model": (sedkit.train, {"audio": root / "training", "labels": root / "training.tsv"}, 150),
        "classifier": (sedkit.train, {"labels": root / "bank", "config": "selfmatch"}, 10),
        "encoder": (sedkit.pretrain, {"audio": root / "bank"}, 2),
    }
    for name, (call, data, steps) in runs.items():
        call(output=root / "runs" / name, max_steps=steps, **data).save(root / name)
    network = Network({"type": "crnn"}, {"type": "detection"}, list("abcdefghij"))
    weights = {crnn_key(key, "glu"): value for key, value in network.encoder.state_dict().items()}
    weights |= {head_key(key): value for key, value in network.head.state_dict().items()}
    torch.save({"sed_student": weights}, root / "crnn.ckpt")


def write_sized(folder, clips):
    write_toy_set(folder / "clips", clips, "strong", 1, seconds=10)
    write_toy_bank(folder / "words", clips // 4, 1)
    with soundfile.SoundFile(folder / "long.wav", "w", RATE, 1, "PCM_16", format="RF64") as file:
        for path in sorted((folder / "clips").iterdir())[: int(np.ceil(LONG * clips / 10))]:
            file.write(soundfile.read(path, dtype="int16")[0])


def write_results(folder, model):
    scores = model.predict(folder / "clips", raw=True)
    write_scores(scores, folder / "scores")
    write_store([scores], folder / "store")
    sedkit.predict(model, folder / "clips", folder / "events.tsv", force=True)
    entry = {"format": 2022, "team": "Team_Place", "audio": "clips", "energy": False}
    entry["systems"] = [{"models": "../model"}]
    (folder / "entry.yaml").write_text(yaml.safe_dump(entry))
    sedkit.submit(folder / "entry.yaml", folder / "package")


if __name__ == "__main__":
    root = Path(sys.argv[1])
    if not (root / "crnn.ckpt").exists():
        write_models(root)
    for clips in sys.argv[2:]:
        if not (root / clips).exists():
            with atomic(root / clips) as folder:
                (folder.parent / "model").symlink_to(root / "model")
                write_sized(folder, int(clips))
                write_results(folder, sedkit.load(root / "model"))
