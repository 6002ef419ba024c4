"""A bidirectional GRU for CPUs, where the stock layer is thousands of small operations.

Both directions advance together, and all that does not depend on the previous step is one large
matrix product. The state and the gates stay float32 whatever the products' precision.
"""

from typing import Any

import torch
from torch import Tensor, nn

NARROW = 128  # up to this size, a step's product takes less time than converting its operands

aten = torch.ops.aten


class _Steps(torch.autograd.Function):
    """Mapped inputs (direction, time, batch, 3 size) to states (time, direction, batch, size).

    Gates are in PyTorch's order: reset, update, new. The step's product is in `weight`'s dtype.
    """

    @staticmethod
    def forward(ctx: Any, mapped: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        _, time, rows, _ = mapped.shape
        size, states = weight.shape[2], bias.new_empty(1 + time, 2, rows, weight.shape[2])
        # Without a backward pass, every step works in the same memory.
        kept = time if any(ctx.needs_input_grad) else 1
        owns, news = (
            bias.new_empty(kept, 2, rows, n * size).expand(time, -1, -1, -1) for n in (3, 1)
        )
        given = mapped.transpose(0, 1).split(2 * size, 3)
        parts = owns, owns[..., : 2 * size], *owns.chunk(3, 3), *given, news, states[1:]
        state, transposed, bias = states[0].zero_(), weight.mT.contiguous(), bias[:, None]
        for own, gates, reset, update, carried, for_gates, for_new, new, out in zip(
            *parts, strict=True
        ):
            torch.add(torch.bmm(state.to(weight.dtype), transposed), bias, out=own)
            gates.add_(for_gates).sigmoid_()
            torch.addcmul(for_new, reset, carried, out=new).tanh_()
            state = torch.lerp(new, state, update, out=out)
        ctx.save_for_backward(states, weight, owns, news)
        ctx.dtype = mapped.dtype
        return states[1:]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, weight, owns, news = ctx.saved_tensors
        time, _, rows, size = d_states.shape
        d_owns, d_news = weight.new_empty(2, time, rows, 3 * size), torch.empty_like(news)
        d_state = torch.zeros_like(states[0])
        for step in reversed(range(time)):
            (reset, update, carried), new = owns[step].chunk(3, 2), news[step]
            d_kept = d_state.add_(d_states[step]) * update
            d_new = d_news[step] = aten.tanh_backward(d_state - d_kept, new)
            d_reset = aten.sigmoid_backward(d_new * carried, reset)
            d_update = aten.sigmoid_backward(d_state.mul_(states[step] - new), update)
            d_own = torch.cat([d_reset, d_update, d_new.mul_(reset)], 2).to(weight.dtype)
            d_owns[:, step] = d_own
            d_state = d_kept.add_(torch.bmm(d_own, weight))
        flat = d_owns.flatten(1, 2)
        d_weight = flat.mT @ states[:-1].to(weight.dtype).transpose(0, 1).flatten(1, 2)
        d_bias = flat.sum(1).to(states.dtype)
        d_owns[..., 2 * size :] = d_news.transpose(0, 1)  # the input's part is not reset
        return d_owns.to(ctx.dtype), d_weight, d_bias


def bidirectional_gru(gru: nn.GRU, x: Tensor, dtype: torch.dtype) -> Tensor:
    """`gru(x)[0]` for (batch, time, any), with the large products in `dtype`."""
    x = x.transpose(0, 1)
    for layer in range(gru.num_layers):
        weight_in, bias_in, weight, bias = (
            torch.stack([getattr(gru, f"{name}_l{layer}{way}") for way in ("", "_reverse")])
            for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
        )
        x = x.to(dtype)
        both = torch.stack([x, x.flip(0)]).flatten(1, 2)
        mapped = torch.baddbmm(bias_in[:, None].to(dtype), both, weight_in.to(dtype).mT)
        weight = weight.to(dtype) if gru.hidden_size > NARROW else weight
        states = _Steps.apply(mapped.unflatten(1, x.shape[:2]), weight, bias)
        forwards, backwards = states.unbind(1)
        x = torch.cat([forwards, backwards.flip(0)], 2)
    return x.transpose(0, 1)
