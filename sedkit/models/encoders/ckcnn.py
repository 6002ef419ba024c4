"""Networks of continuous kernel convolutions, whose kernels are drawn by a small network: sines
in CKCNN (Romero et al., 2021), and Gabor filters in FlexConv's MAGNet (Romero et al., 2022)."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from sedkit.models.dropout import Dropout
from sedkit.models.encoders.waveform import WaveformEncoder
from sedkit.models.long_convolution import long_convolution

HIDDEN = 32
GABOR_FILTERS = 4


def _sine_layer(inputs: int, outputs: int) -> nn.Linear:
    """The published code overwrites its own weight scheme with PyTorch's, and omega_0 was tuned
    that way. Only its biases take effect."""
    layer = nn.Linear(inputs, outputs)
    nn.init.uniform_(layer.bias, -1, 1)
    return weight_norm(layer)


class SineKernel(nn.Module):
    """Positions (time, 1) to hidden features, which the linear layer `last` makes a kernel of."""

    def __init__(self, outputs: int, omega_0: float) -> None:
        super().__init__()
        self.omega_0, self.last = omega_0, _sine_layer(HIDDEN, outputs)
        self.layers = nn.ModuleList([_sine_layer(1, HIDDEN), _sine_layer(HIDDEN, HIDDEN)])

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.sin(self.omega_0 * layer(x))
        return x


class GaborKernel(nn.Module):
    """As SineKernel, but each layer is multiplied by Gabor filters of the position."""

    def __init__(
        self, outputs: int, input_scale: float, weight_scale: float, alpha: float, beta: float
    ) -> None:
        super().__init__()
        self.last = nn.Linear(HIDDEN, outputs)
        self.layers = nn.ModuleList(nn.Linear(HIDDEN, HIDDEN) for _ in range(GABOR_FILTERS - 1))
        for name, weight in self.layers.named_parameters():
            if name.endswith("weight"):
                bound = math.sqrt(weight_scale / HIDDEN)
                nn.init.uniform_(weight, -bound, bound)
        shapes = alpha / torch.arange(1, GABOR_FILTERS + 1)
        gamma = torch.distributions.Gamma(shapes, beta).sample((HIDDEN,)).T.contiguous()
        centre, frequency, phase = 2 * torch.rand(3, GABOR_FILTERS, HIDDEN) - 1
        self.gamma, self.centre = nn.Parameter(gamma), nn.Parameter(centre.clone())
        self.frequency = nn.Parameter(frequency * gamma * input_scale / math.sqrt(GABOR_FILTERS))
        self.phase = nn.Parameter(math.pi * phase)

    def forward(self, x: Tensor) -> Tensor:
        x = x[..., None]
        # The floor keeps the tails from becoming denormal numbers, on which CPUs are slow.
        envelope = (-(self.gamma * (x - self.centre)).square() / 2).clamp_min(-20).exp()
        hidden, *filters = (envelope * torch.sin(self.frequency * x + self.phase)).unbind(1)
        for layer, gabor in zip(self.layers, filters, strict=True):
            hidden = layer(hidden) * gabor
        return hidden


KernelNetwork = Callable[[int], SineKernel | GaborKernel]


class CkConv(nn.Module):
    """A causal convolution whose kernel spans its input: position 1 is lag 0, -1 the oldest."""

    def __init__(self, inputs: int, outputs: int, kernel: KernelNetwork) -> None:
        super().__init__()
        self.kernel, self.bias = kernel(outputs * inputs), nn.Parameter(torch.zeros(outputs))
        self.kept: dict[int, tuple[Tensor, Tensor]] | None = None

    def factors(self, length: int) -> tuple[Tensor, Tensor]:
        """The kernel as a basis (function, lag) and weights (function, in, out). The functions
        are the hidden features, and a constant for the last layer's bias."""
        kept = {} if self.kept is None else self.kept
        if length not in kept:
            positions = torch.linspace(-1, 1, length, device=self.bias.device).flip(0).to(self.bias)
            basis = F.pad(self.kernel(positions[:, None]), (0, 1), value=1).T
            weight = torch.cat([self.kernel.last.weight.T, self.kernel.last.bias[None]])
            kept[length] = basis, weight.unflatten(1, (len(self.bias), -1)).mT.contiguous()
        return kept[length]

    def magnitude(self, length: int) -> Tensor:
        """The L2 norm of the sampled kernel plus that of the bias."""
        basis, weight = self.factors(length)
        weight = weight.flatten(1)
        return ((basis @ basis.T) * (weight @ weight.T)).sum().sqrt() + self.bias.norm()

    def forward(self, x: Tensor) -> Tensor:
        return long_convolution(x, *self.factors(x.shape[2])).add_(self.bias[:, None])


@contextmanager
def shared_kernels(network: nn.Module) -> Iterator[list[CkConv]]:
    """Inside, the weights must not change: each CkConv draws its kernel once, at its first use.
    So a pass that needs gradients has to come first."""
    convolutions = [module for module in network.modules() if isinstance(module, CkConv)]
    for convolution in convolutions:
        convolution.kept = {}
    try:
        yield convolutions
    finally:
        for convolution in convolutions:
            convolution.kept = None


def kernel_norms(convolutions: list[CkConv]) -> Tensor:
    """Inside `shared_kernels`: the summed magnitudes of the kernels that were drawn."""
    norms = [one.magnitude(length) for one in convolutions for length in one.kept or ()]
    return torch.stack(norms).sum()


class _Block(nn.Module):
    def __init__(
        self, inputs: int, width: int, kernel: KernelNetwork, norm: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(CkConv(size, width, kernel) for size in (inputs, width))
        self.norms = nn.ModuleList([norm(width), norm(width)])
        self.skip = nn.Identity() if inputs == width else nn.Conv1d(inputs, width, 1)

    def forward(self, x: Tensor, dropout: nn.Module) -> Tensor:
        y = x
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            y = dropout(norm(convolution(y)).relu_())
        return (y + self.skip(x)).relu_()


class _ContinuousEncoder(WaveformEncoder):
    """A frame is the mean of the outputs in its hop. FFTs have no bfloat16, so none is used."""

    def __init__(
        self,
        sample_rate: int,
        hop: int,
        blocks: int,
        width: int,
        dropout: float,
        kernel: KernelNetwork,
        norm: Callable[[int], nn.Module],
    ) -> None:
        super().__init__(sample_rate, hop, width)
        self.dropout = Dropout(dropout)
        self.blocks = nn.ModuleList(
            _Block(width if depth else 1, width, kernel, norm) for depth in range(blocks)
        )

    def _outputs(self, audio: Tensor) -> Tensor:
        x = self.scaled(audio)[:, None]
        for block in self.blocks:
            x = block(x, self.dropout)
        return x

    def body(self, features: Tensor) -> Tensor:
        return F.avg_pool1d(self._outputs(features), self.hop).mT

    def last_step(self, features: Tensor) -> Tensor:
        """(batch, dim), at the very last sample."""
        return self._outputs(features)[..., -1]


class CkcnnEncoder(_ContinuousEncoder):
    """Its layer norm pools over time too, as published, so it is not strictly causal."""

    def __init__(
        self,
        *,
        sample_rate: PositiveInt = 16000,
        blocks: PositiveInt = 2,
        width: PositiveInt = 30,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        hop: PositiveInt = 256,
        omega_0: PositiveFloat = 39.45,
    ) -> None:
        kernel, norm = partial(SineKernel, omega_0=omega_0), partial(nn.GroupNorm, 1, eps=1e-12)
        super().__init__(sample_rate, hop, blocks, width, dropout, kernel, norm)


class GaborEncoder(_ContinuousEncoder):
    def __init__(
        self,
        *,
        sample_rate: PositiveInt = 16000,
        blocks: PositiveInt = 2,
        width: PositiveInt = 30,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        hop: PositiveInt = 256,
        input_scale: PositiveFloat = 256.0,
        weight_scale: PositiveFloat = 1.0,
        alpha: PositiveFloat = 6.0,
        beta: PositiveFloat = 1.0,
    ) -> None:
        kernel = partial(
            GaborKernel, input_scale=input_scale, weight_scale=weight_scale, alpha=alpha, beta=beta
        )
        super().__init__(sample_rate, hop, blocks, width, dropout, kernel, nn.BatchNorm1d)
