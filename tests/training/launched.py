"""One process of a launch: trains the runs in a JSON list, and leaves what it saw in a folder."""

import json
import os
import sys
from pathlib import Path

import torch

import sedkit
from sedkit.training.loop import Loop

runs, report = json.loads(sys.argv[1]), Path(sys.argv[2])
rank = int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0)))
seen, fit = {}, Loop.fit


def watched(loop):
    fit(loop)
    ended.update(state=loop.module.state_dict(), figures=loop.best.figures, steps=loop.module.step)
    ended["rows"] = loop.sampler.stored(2).inputs


def audit(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (writes or event in ("os.mkdir", "os.rename", "os.remove")) and output in str(arguments[0]):
        ended["writes"].append(str(arguments[0]))


Loop.fit = watched
# At a ReLU's kink, a difference in the last bit turns a unit's whole gradient on or off.
torch.nn.ReLU.forward = torch.nn.SiLU.forward
for number, (name, keywords) in enumerate(runs.items()):
    ended = seen[name] = {"writes": []}
    output = str(report / name.format(rank=rank)) + os.sep
    if not number:
        sys.addaudithook(audit)
    try:
        getattr(sedkit, keywords.pop("call", "train"))(output=output, **keywords)
    except sedkit.InputError as error:
        ended["error"] = str(error)
torch.save(seen, report / f"{rank}.pt")
