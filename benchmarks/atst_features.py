"""Time ATST's features for 8 clips of 10 s beside the same weights in stock float32 operations.

python benchmarks/atst_features.py [--rounds N]
"""

import argparse

import torch
import torchaudio
from timing import print_ratios

from sedkit.cli.process import keep_freed_memory
from sedkit.models.device import has_bfloat16
from sedkit.models.encoders.atst import AtstEncoder


def stock_form(encoder, audio):
    mel = torchaudio.transforms.MelSpectrogram(16000, 1024, hop_length=160, n_mels=64)

    def run():
        x = encoder.embed(encoder.scaled(mel(audio).mT.sqrt()))
        for block in encoder.blocks:
            heads = block.attn.qkv(block.norm1(x)).unflatten(2, (3, -1, 64))
            query, key, value = heads.permute(2, 0, 3, 1, 4)
            mixed = (query @ key.mT / 8).softmax(3) @ value
            x = x + block.attn.proj(mixed.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.norm2(x))
        return encoder.norm(x)

    return run


def own_form(encoder, audio, dtype):
    def run():
        encoder.compute_dtype = dtype
        return encoder(audio)

    return run


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    keep_freed_memory()
    audio = 0.1 * torch.randn(8, 160000)
    for size in ("small", "base"):
        encoder = AtstEncoder(kind="frame", size=size, taps=1, tuned_blocks=0).eval()
        forms = {"stock": stock_form(encoder, audio)}
        for name in ["float32", *["bfloat16"] * has_bfloat16(audio.device)]:
            forms[name] = own_form(encoder, audio, getattr(torch, name))
        print_ratios(forms, rounds, f"{size:<6}")


if __name__ == "__main__":
    main()
