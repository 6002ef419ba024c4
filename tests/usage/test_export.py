import json

import numpy as np
import pytest
from detectors import sound, untrained
from factories import cli

import sedkit
from sedkit.inference import export

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("encoder", ["quick", "crnn"])
def test_the_file_alone_gives_the_models_scores_and_classes(encoder, tmp_path):
    model, path = untrained(encoder), tmp_path / "model.onnx"
    model.save(tmp_path / "model")
    assert cli("export", tmp_path / "model", path).exit_code == 0
    assert set(tmp_path.iterdir()) == {path, tmp_path / "model"}
    assert b"site-packages" not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    stated = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert stated["classes"] == ["b", "a"] and stated["sample_rate"] == 4000
    audio = np.split(sound(5), 5 * 4000 // stated["window_samples"])
    (frames,) = session.run(["frame"], {"audio": np.stack(audio)})
    exact = sedkit.load(tmp_path / "model", precision="float32")
    expected = exact.predict(audio, 4000, raw=True).values
    assert expected.std(0).min() > 1e-4
    np.testing.assert_allclose(frames.reshape(-1, 2), expected, atol=1e-5)

    assert "--force" in cli("export", tmp_path / "model", path).stderr
    model.network.head.dense.bias.data += 0.1
    assert export._difference(model.network, path, np.stack(audio), ["frame"]) > export.TOLERANCE


def test_an_ensemble_points_to_its_members(tmp_path):
    with pytest.raises(sedkit.InputError, match="members/"):
        sedkit.export(sedkit.ensemble([untrained(), untrained()]), tmp_path / "x.onnx")
