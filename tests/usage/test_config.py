import pytest
from factories import cli, options, write_noise

from sedkit import InputError
from sedkit.config import load_config
from sedkit.training.methods import METHODS


def test_published_recipes():
    for name, method in (("crnn", "mean_teacher"), ("crnn_rct", "rct")):
        config = load_config(name)
        batch, optimiser = config.batch, config.optimiser
        assert (batch.strong, batch.weak, batch.unlabelled) == (12, 12, 24)
        assert (optimiser.name, optimiser.lr, optimiser.weight_decay) == ("adam", 1e-3, 0)
        assert (config.budget.epochs, config.schedule.ramp, config.schedule.decay) == (200, 0.25, 0)
        settings = METHODS.complete(config.method)
        assert (settings["type"], settings["weight"], settings["decay"]) == (method, 2, 0.999)
    assert set(settings["warps"]) == {"time_shift", "time_mask", "filter", "frequency_mask"}


def test_files_extend_and_overrides_win(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: crnn_rct\nbatch: {weak: 3}\n")
    (tmp_path / "mine.yaml").write_text("\ufeffextends: base.yaml\r\nseed: 4\r\n", "utf-8")
    config = load_config(tmp_path / "mine.yaml", ["optimiser.lr=1e-4", "budget.time=1h30m"])
    assert (config.batch.weak, config.seed, config.optimiser.lr) == (3, 4, 1e-4)
    assert config.encoder == {"type": "crnn", "gate": "cg"}
    assert config.budget.model_dump() == {"time": 5400, "steps": None, "epochs": None}
    (tmp_path / "base.yaml").write_text("seed: 1")
    assert load_config(tmp_path / "base.yaml").encoder == {"type": "quick"}
    (tmp_path / "base.yaml").write_text("extends: mine.yaml")
    with pytest.raises(InputError, match="extends itself"):
        load_config(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["optimiser.lrr=1"], "optimiser.lrr: unknown key. Did you mean 'lr'?"),
        (["optimizer.lr=1"], "Did you mean 'optimiser'?"),
        (["encoder.widht=8"], "encoder.widht: unknown key. Did you mean 'width'?"),
        (["method.mix=2"], "method.mix: Input should be less than or equal to 1 (got 2)."),
        (["method.type=rtc"], "'rtc' is unknown"),
        (["postprocess.median=0"], "postprocess.median: Input should be greater"),
        (["postprocess.median.bep=3"], "'bep' is no class. Did you mean 'beep'?"),
        (["window.seconds=0.01"], "too short for this encoder"),
        (["batch.strong"], "Write KEY=VALUE"),
        (["--max-time", "soon"], "such as 90s"),
        (["--config", "crn"], "Did you mean 'crnn'?"),
        (["--labels", "absent.tsv"], "absent.tsv: no such file"),
        (["--unlabelled", "absent"], "absent: no such folder"),
    ],
)
def test_a_mistake_gets_one_message_before_training(toy, tmp_path, arguments, message):
    result = cli("train", *options(toy), "-o", tmp_path / "run", *arguments)
    assert result.exit_code == 1 and message in result.stderr
    assert len(result.stderr.splitlines()) == 1 and not (tmp_path / "run").exists()


def test_a_malformed_label_row_is_named(tmp_path):
    write_noise(tmp_path / "a.wav")
    table = tmp_path / "labels.tsv"
    table.write_text("filename\tonset\toffset\tevent_label\na.wav\t0\t1\tx\na.wav\tsoon\t1\tx\n")
    result = cli("train", "--audio", tmp_path, "--labels", table, "-o", tmp_path / "run")
    assert result.exit_code == 1 and len(result.stderr.splitlines()) == 1
    assert "labels.tsv" in result.stderr and "line 3" in result.stderr and "soon" in result.stderr
