import pytest

from support.encoder import save_encoder
from support.runners import Tool


@pytest.fixture
def tool():
    with Tool() as started:
        yield started


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder") / "encoder.onnx")
