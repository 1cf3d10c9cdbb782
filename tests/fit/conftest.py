import pytest


@pytest.fixture
def fit(tenstow, tmp_path):
    def run(data, *options, effort=3, status=0):
        source, target = tmp_path / "in.tflite", tmp_path / "out.tflite"
        source.write_bytes(data)
        target.unlink(missing_ok=True)
        result = tenstow.json(
            "fit", source, "-o", target, "--effort", effort, *options, status=status
        )
        assert target.exists() == (status == 0)
        return result, target.read_bytes() if status == 0 else None

    return run


@pytest.fixture
def refusal(tenstow, tmp_path):
    def run(data, *options):
        (tmp_path / "in.tflite").write_bytes(data)
        message = tenstow.refuses("fit", tmp_path / "in.tflite", "-o", tmp_path / "out", *options)
        assert not (tmp_path / "out").exists()
        return message

    return run


@pytest.fixture
def plan(tenstow, tmp_path):
    def run(data, *options):
        (tmp_path / "m.tflite").write_bytes(data)
        return tenstow.json("plan", tmp_path / "m.tflite", *options)

    return run
