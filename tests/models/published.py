"""The published networks in stock layers, under the names that their checkpoints use."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import nn
from torchaudio.transforms import AmplitudeToDB, MelSpectrogram


def crnn_mel(audio, hop=256):
    window = {"window_fn": torch.hamming_window, "wkwargs": {"periodic": False}}
    return MelSpectrogram(16000, 2048, hop_length=hop, n_mels=128, power=1, **window)(audio)


def atst_mel(audio):
    return MelSpectrogram(16000, 1024, hop_length=160, f_min=60, f_max=7800, n_mels=64)(audio)


def unit(mel):
    decibels = (20 * mel.clamp_min(1e-5).log10()).clamp(-50, 80)
    return (decibels - decibels.min()) / (decibels.max() - decibels.min() + 1e-8)


def fixed(mel, clamp=False):
    decibels = AmplitudeToDB("power", top_db=80)(mel)
    return 2 * ((decibels.clamp(-50, 80) if clamp else decibels) + 79.6482) / 130.3324 - 1


def holder(**modules):
    return nn.ModuleDict(modules)


class Gate(nn.Module):
    def __init__(self, width, kind):
        super().__init__()
        self.linear, self.kind = nn.Linear(width, width), kind

    def forward(self, x):
        mapped = self.linear(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return mapped * x.sigmoid() if self.kind == "glu" else x * mapped.sigmoid()


class Crnn(nn.Module):
    def __init__(self, gate, inputs=8, classes=10):
        super().__init__()
        layers = OrderedDict()
        for i in range(7):
            layers[f"conv{i}"] = nn.Conv2d(8 if i else 1, 8, 3, padding=1)
            layers[f"batchnorm{i}"] = norm = nn.BatchNorm2d(8, eps=1e-3)
            norm.running_var.uniform_(0.02, 0.1)
            layers[f"{gate}{i}"] = Gate(8, gate)
            layers[f"pooling{i}"] = nn.AvgPool2d((2 if i < 2 else 1, 2))
        self.cnn = holder(cnn=nn.Sequential(layers))
        self.rnn = holder(rnn=nn.GRU(inputs, 12, 2, batch_first=True, bidirectional=True))
        self.dense, self.dense_softmax = nn.Linear(24, classes), nn.Linear(24, classes)

    def local(self, scaled):
        return self.cnn.cnn(scaled.mT[:, None])[..., 0].mT

    def frames(self, x):
        return self.dense(self.rnn.rnn(x)[0]).sigmoid()


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attn = holder(qkv=nn.Linear(width, 3 * width, False), proj=nn.Linear(width, width))
        self.mlp = holder(fc1=nn.Linear(width, 4 * width), fc2=nn.Linear(4 * width, width))

    def forward(self, x):
        q, k, v = self.attn.qkv(self.norm1(x)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        x = x + self.attn.proj(((q @ k.mT / 8).softmax(-1) @ v).transpose(1, 2).flatten(2))
        return x + self.mlp.fc2(F.gelu(self.mlp.fc1(self.norm2(x))))


class Atst(nn.Module):
    def __init__(self, kind, width=128, depth=4):
        super().__init__()
        self.kind = kind
        self.mask_embed = nn.Parameter(torch.randn(1, 1, width))
        self.pos_embed = nn.Parameter(0.1 * torch.randn(1, 251, width))
        if kind == "clip":
            self.cls_token = nn.Parameter(torch.randn(1, 1, width))
        self.patch_embed = holder(patch_embed=nn.Linear(256, width))
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        norm = nn.LayerNorm(width, 1e-6)
        nn.init.uniform_(norm.weight, 0.5, 1.5)
        self.add_module("norm" if kind == "clip" else "norm_frame", norm)

    def forward(self, scaled):
        """The features that detectors use, from (1, band, time)."""
        x = self.patch_embed.patch_embed(F.unfold(scaled[:, None], (64, 4), stride=(64, 4)).mT)
        if self.kind == "clip":
            x = torch.cat([self.cls_token, x], 1) + self.pos_embed[:, : x.shape[1] + 1]
        else:
            x = x + self.pos_embed[:, 1 : x.shape[1] + 1]
        outputs = [x := block(x) for block in self.blocks]
        if self.kind == "frame":
            return self.norm_frame(x)
        return (self.norm(outputs[-1]) + self.norm(outputs[-2]))[:, 1:] / 2
