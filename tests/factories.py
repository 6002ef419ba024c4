"""Small inputs that several test files need."""

import numpy as np
import soundfile
from click.testing import CliRunner

_SMALL = {"batch.strong": 4, "batch.weak": 2, "batch.unlabelled": 2, "selection.checks": 2}
_CRNN = {"encoder.filters": [8, 8], "encoder.bands": 16, "head.rnn_size": 8, "window.seconds": 2}
TINY = {
    "quick": {**_SMALL, "encoder.width": 8, "encoder.bands": 32},
    "crnn": {**_SMALL, **_CRNN},
    "crnn_rct": {**_SMALL, **_CRNN},
}


def write_noise(path, seconds=1.0, seed=0, rate=16000, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.random.default_rng(seed).uniform(-0.3, 0.3, (round(seconds * rate), channels))
    soundfile.write(path, samples, rate)
    return path


def options(keywords):
    return [str(part) for k, v in keywords.items() for part in ("--" + k.replace("_", "-"), v)]


def cli(*arguments):
    from sedkit.cli import main

    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def tiny_hf(kind, folder=None):
    """Settings for a small Hugging Face encoder. With a folder, it is saved there with weights."""
    import json

    import transformers as hf

    size = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    size["intermediate_size"] = 32
    waves = size | {"conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2}
    whisper = {"d_model": 16, "encoder_layers": 3, "decoder_layers": 1}
    whisper |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    whisper |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    name, extractor, settings = {
        "whisper": ("Whisper", "Whisper", whisper),
        "wav2vec2": ("Wav2Vec2", "Wav2Vec2", waves),
        "wavlm": ("WavLM", "Wav2Vec2", waves),
        "ast": ("AST", "AST", size),
        "w2v-bert": ("Wav2Vec2Bert", "SeamlessM4T", size),
    }[kind]
    config = getattr(hf, f"{name}Config")(**settings)
    extractor = getattr(hf, f"{extractor}FeatureExtractor")()
    if folder:
        hf.AutoModel.from_config(config).save_pretrained(folder)
        extractor.save_pretrained(folder)
        return {"type": "hf", "name": str(folder)}
    files = {"config": config.to_json_string(), "extractor": extractor.to_json_string()}
    return {"type": "hf", **{key: json.loads(text) for key, text in files.items()}}
