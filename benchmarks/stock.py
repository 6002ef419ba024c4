"""The published networks in stock float32 PyTorch layers, with no tuning.

They leave out data loading, augmentation, logging and decoding, all of which sedkit's forms do.
"""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torchaudio.transforms import MelSpectrogram

CLASSES, SAMPLES = 10, 160_000


class Spectra(nn.Module):
    """(batch, time, band), in decibels stretched to [0, 1]."""

    def __init__(self, n_fft, hop, bands):
        super().__init__()
        self.mel = MelSpectrogram(16000, n_fft, hop_length=hop, n_mels=bands, power=1)

    def forward(self, audio):
        level = 20 * self.mel(audio).clamp(1e-5, 1e4).log10().mT
        level = level - level.amin((1, 2), keepdim=True)
        return level / level.amax((1, 2), keepdim=True)


class GatedBlock(nn.Module):
    def __init__(self, inputs, outputs, pool):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(inputs, outputs, 3, 1, 1), nn.BatchNorm2d(outputs)
        self.linear, self.pool = nn.Linear(outputs, outputs), (pool, 2)

    def forward(self, x):
        x = self.norm(self.conv(x))
        x = self.linear(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * torch.sigmoid(x)
        return F.avg_pool2d(F.dropout(x, 0.5, self.training), self.pool)


class Transformer(nn.Module):
    """ATST's twelve blocks, of which the last `tuned` learn."""

    def __init__(self, width, tuned=0):
        super().__init__()
        shapes = {"qkv": (1, 3), "join": (1, 1), "widen": (1, 4), "narrow": (4, 1)}
        self.patches, self.blocks = nn.Linear(256, width), nn.ModuleList()
        for _ in range(12):
            linear = {key: nn.Linear(i * width, o * width) for key, (i, o) in shapes.items()}
            norms = {"first": nn.LayerNorm(width), "second": nn.LayerNorm(width)}
            self.blocks.append(nn.ModuleDict(linear | norms))
        self.requires_grad_(False).blocks[12 - tuned :].requires_grad_(True)

    def forward(self, spectra):
        x = self.patches(spectra[:, :1000].reshape(len(spectra), 250, 256))
        for block in self.blocks:
            heads = block.qkv(block.first(x)).view(len(x), 250, -1, 64).transpose(1, 2)
            query, key, value = heads.chunk(3, 1)
            attended = torch.softmax(query @ key.mT / 8, 3) @ value
            x = x + block.join(attended.transpose(1, 2).reshape(x.shape))
            x = x + block.narrow(F.gelu(block.widen(block.second(x))))
        return x


class Detector(nn.Module):
    """The DCASE baseline or, with an `atst` width, the report's ATST-CRNN."""

    def __init__(self, atst=0):
        super().__init__()
        sizes, hidden = [(1, 16), (16, 32), (32, 64), (64, 128), *[(128, 128)] * 3], 128
        self.fronts = nn.ModuleList([Spectra(2048, 160 if atst else 256, 128)])
        self.cnn = nn.Sequential(*(GatedBlock(i, o, 2 if o <= 32 else 1) for i, o in sizes))
        if atst:
            self.fronts.append(Spectra(1024, 160, 64))
            self.atst, hidden = Transformer(atst, tuned=3), 512
        self.gru = nn.GRU(128 + atst, hidden, 2, bidirectional=True, batch_first=True)
        self.outputs = nn.Linear(2 * hidden, 2 * CLASSES)

    def front(self, audio):
        return [front(audio) for front in self.fronts]

    def forward(self, local, other=None):
        x = self.cnn(local[:, None])[..., 0].mT
        x = x if other is None else torch.cat([x, self.atst(other)], 2)
        logits, attention = self.outputs(F.dropout(self.gru(x)[0], 0.5, self.training)).chunk(2, 2)
        frame, attention = torch.sigmoid(logits), torch.softmax(attention, 2)
        return frame, (attention * frame).sum(1) / attention.sum(1)


def noise(clips, device, samples=SAMPLES):
    return torch.randn(clips, samples, device=device) / 10


def training_step(clips, device, atst=0):
    """Front end, teacher, student, backward pass, Adam and the moving average."""
    student, audio = Detector(atst).to(device), noise(clips, device)
    teacher = copy.deepcopy(student)
    optimiser = torch.optim.Adam(p for p in student.parameters() if p.requires_grad)

    def step():
        spectra = student.front(audio)
        with torch.no_grad():
            targets = teacher(*spectra)
        pairs = zip(student(*spectra), targets, strict=True)
        sum(
            F.mse_loss(own, aim) + F.binary_cross_entropy(own, aim) for own, aim in pairs
        ).backward()
        optimiser.step()
        optimiser.zero_grad()
        for mean, latest in zip(teacher.parameters(), student.parameters(), strict=True):
            mean.data.mul_(0.999).add_(latest.data, alpha=0.001)

    return step


def prediction(clips, device):
    model, audio = Detector().to(device).eval(), noise(clips, device)
    return torch.no_grad()(lambda: model(*model.front(audio)))


def features(clips, device, width):
    model, audio = nn.Sequential(Spectra(1024, 160, 64), Transformer(width)), noise(clips, device)
    model.to(device)
    return lambda: model(audio)
