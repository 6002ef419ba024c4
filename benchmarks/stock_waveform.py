"""The TCN and the CKCNN as the papers state them, on the weights of sedkit's encoders.

The TCN computes every sample. CKConv transforms all its kernels, and forms a (batch, out, in,
frequency) product. The tests hold sedkit's forms to these.
"""

import torch
import torch.nn.functional as F


def plain_tcn(encoder, audio):
    """(batch, channel, time), at every sample."""
    x = encoder.scaled(audio)[:, None]
    for depth, block in enumerate(encoder.blocks):
        y = x
        for conv in (block.first, block.second):
            y = F.pad(y, ((conv.kernel_size[0] - 1) * 2**depth, 0))
            y = F.conv1d(y, conv.weight, conv.bias, dilation=2**depth).relu()
        x = (y + block.skip(x.mT).mT).relu()
    return x


def plain_kernel(conv, length):
    """(out, in, time), with the oldest sample first."""
    positions = torch.linspace(-1, 1, length).to(conv.bias)[:, None]
    return conv.kernel.last(conv.kernel(positions)).T.reshape(len(conv.bias), -1, length)


def plain_ckcnn(encoder, audio):
    x, length = encoder.scaled(audio)[:, None], audio.shape[1]
    for block in encoder.blocks:
        y = x
        for conv, norm in zip(block.convolutions, block.norms, strict=True):
            kernel = torch.fft.rfft(plain_kernel(conv, length).flip(2), 2 * length)
            y = torch.fft.irfft((torch.fft.rfft(y, 2 * length)[:, None] * kernel).sum(2))
            y = norm(y[..., :length] + conv.bias[:, None]).relu()
        x = (y + block.skip(x)).relu()
    return x
