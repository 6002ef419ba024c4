"""sedkit's weights under the names that the published code gives them."""

import re
from collections.abc import Mapping

from torch import Tensor

from sedkit.core.parts import Settings

QKV = "blocks.0.attn.qkv.weight"
CONV = "cnn.cnn.conv{}.weight"
HEAD = {"rnn": "rnn.rnn", "dense": "dense", "attention": "dense_softmax"}


def atst_prefixes(weights: Mapping[str, Tensor]) -> list[str]:
    return [key.removesuffix(QKV) for key in weights if key.endswith(QKV)]


def atst_key(own: str, prefix: str, weights: Mapping[str, Tensor]) -> str:
    if own.startswith("patch_embed."):
        layer = "proj" if f"{prefix}patch_embed.proj.weight" in weights else "patch_embed"
        return f"{prefix}patch_embed.{layer}.{own.partition('.')[2]}"
    if own.startswith("norm.") and f"{prefix}norm_frame.weight" in weights:
        return prefix + own.replace("norm", "norm_frame")
    return prefix + own


def crnn_settings(weights: Mapping[str, Tensor]) -> Settings:
    blocks = sum(bool(re.fullmatch(CONV.format(r"\d+"), key)) for key in weights)
    # A block whose key is missing is given any width: the check of all keys names it.
    widths = [len(weights.get(CONV.format(i), range(8))) for i in range(max(blocks, 2))]
    gate = "cg" if any(key.startswith("cnn.cnn.cg") for key in weights) else "glu"
    return {"type": "crnn", "filters": widths, "gate": gate}


def crnn_key(own: str, gate: str) -> str:
    _, block, layer, rest = own.split(".", 3)
    name = {"conv": "conv{}", "norm": "batchnorm{}", "linear": gate + "{}.linear"}[layer]
    return f"cnn.cnn.{name.format(block)}.{rest}"


def head_settings(weights: Mapping[str, Tensor]) -> Settings:
    layers = {m[1] for key in weights if (m := re.match(r"rnn\.rnn\.\w+_l(\d+)", key))}
    hidden = [value.shape[-1] for key, value in weights.items() if "rnn.weight_hh" in key]
    return {"type": "detection", "rnn_size": min(hidden, default=128), "rnn_layers": len(layers)}


def head_key(own: str) -> str:
    layer, _, rest = own.partition(".")
    return f"{HEAD[layer]}.{rest}"
