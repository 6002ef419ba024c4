"""A network restated in operations that the ONNX exporter translates, and translates quickly."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedkit.models.frontend import Mel
from sedkit.models.network import Network

OPSET = 18


class _ConvolvedMel(nn.Module):
    """`Mel` with its Fourier transform as a convolution, which every runtime has."""

    kernel: Tensor
    bank: Tensor

    def __init__(self, mel: Mel) -> None:
        super().__init__()
        self.hop, self.power, self.reach = mel.hop, mel.power, mel.n_fft // 2
        self.margin = (mel.n_fft - len(mel.window)) // 2, (mel.n_fft - len(mel.window) + 1) // 2
        phase = torch.outer(torch.arange(len(mel.bank)), torch.arange(len(mel.window))).double()
        phase *= 2 * torch.pi / mel.n_fft
        kernel = torch.cat([phase.cos(), phase.sin()]) * mel.window
        self.register_buffer("kernel", kernel.float()[:, None])
        self.register_buffer("bank", mel.bank)

    def forward(self, audio: Tensor) -> Tensor:
        padded = F.pad(audio[:, None], (self.reach, self.reach), "reflect")
        padded = padded[..., self.margin[0] : padded.shape[2] - self.margin[1]]
        squares = F.conv1d(padded, self.kernel, stride=self.hop).square().mT
        power = squares[..., : len(self.bank)] + squares[..., len(self.bank) :]
        return (power @ self.bank).sqrt() if self.power else power.sqrt() @ self.bank


class _Recurrent(nn.Module):
    """A bidirectional GRU or LSTM as ONNX's own operator. The exporter would trace every step."""

    def __init__(self, rnn: nn.GRU | nn.LSTM) -> None:
        super().__init__()
        self.kind, self.size = rnn.mode, rnn.hidden_size
        order = [1, 0, 2] if rnn.mode == "GRU" else [0, 3, 1, 2]  # of the gates

        def both_ways(name: str, layer: int) -> Tensor:
            ways = (getattr(rnn, f"{name}_l{layer}{way}") for way in ("", "_reverse"))
            return torch.stack(
                [w.unflatten(0, (len(order), -1))[order].flatten(0, 1) for w in ways]
            )

        self.layers = nn.ModuleList()
        for layer in range(rnn.num_layers):
            weights = [both_ways(name, layer) for name in ("weight_ih", "weight_hh")]
            biases = torch.cat([both_ways(name, layer) for name in ("bias_ih", "bias_hh")], 1)
            self.layers.append(nn.ParameterList([*weights, biases]))

    @staticmethod
    def fits(module: nn.Module) -> bool:
        stock = type(module) in (nn.GRU, nn.LSTM) and not module.proj_size
        return bool(stock and module.bidirectional and module.batch_first and module.bias)

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        settings: dict[str, Any] = {"hidden_size": self.size, "direction": "bidirectional"}
        settings |= {"linear_before_reset": 1} if self.kind == "GRU" else {}
        x = x.transpose(0, 1)
        for layer in self.layers:
            inputs, shape = [x, *layer.parameters()], (x.shape[0], 2, x.shape[1], self.size)
            y = torch.onnx.ops.symbolic(
                self.kind, inputs, settings, dtype=x.dtype, shape=shape, version=OPSET
            )
            x = y.transpose(1, 2).flatten(2)
        return x.transpose(0, 1), None


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else x.clamp_min(min)
    return x if max is None else x.clamp_max(max)


def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    value, index = (part.narrow(dim, k - 1, 1) for part in x.topk(k, dim, largest=False))
    picked = (value, index) if keepdim else (value.squeeze(dim), index.squeeze(dim))
    return torch.return_types.kthvalue(picked)


class _Rewritten(torch.overrides.TorchFunctionMode):
    """The exporter lacks `kthvalue`, and fails on a `clamp` with one whole-numbered limit."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        other: Any = {"clamp": _clamp, "kthvalue": _kthvalue}.get(
            getattr(func, "__name__", ""), func
        )
        return other(*args, **kwargs or {})


class Portable(nn.Module):
    def __init__(self, network: Network, outputs: list[str]) -> None:
        super().__init__()
        self.network, self.outputs = copy.deepcopy(network), outputs
        for parent in list(self.network.modules()):
            for name, child in parent.named_children():
                if type(child) is Mel:
                    setattr(parent, name, _ConvolvedMel(child))
                elif isinstance(child, nn.GRU | nn.LSTM) and _Recurrent.fits(child):
                    setattr(parent, name, _Recurrent(child))

    def forward(self, audio: Tensor) -> tuple[Tensor, ...]:
        with _Rewritten():
            prediction = self.network(audio)
        return tuple(getattr(prediction, name) for name in self.outputs)
