"""Products cut by columns, against the whole on ONNX Runtime."""

import numpy as np
import onnx
import pytest

from support.decoders import BOOL, FLOAT, Builder, info
from support.rewriting import bits, open_session, rewrite

K = 608  # More than two runs of the packed kernel's sum.
N = 128 * 9 + 1  # The last block has one column.
MS = {"domain": "com.microsoft"}


def quantized(b, bits_each=4, zeros=None, bias=False, flat=False, **attributes):
    blocks = K // 32
    inputs = [b.random.integers(0, 256, (N, blocks, 4 * bits_each), np.uint8)]
    inputs.append(b.random.uniform(0.01, 0.1, (N, blocks)))
    if zeros == "packed":
        inputs.append(b.random.integers(0, 256, (N, -(-blocks * bits_each // 8)), np.uint8))
    else:
        inputs.append(b.random.uniform(0, 15, (N, blocks)) if zeros else "")
    if flat:
        inputs[1:] = [array.ravel() for array in inputs[1:]]
    inputs += ["", b.random.normal(size=N)] if bias else []
    return b.MatMulNBits("x", *inputs, K=K, N=N, bits=bits_each, block_size=32, **MS, **attributes)


def gemm(b, activation):
    weight, bias = b.weights(N, K), b.random.normal(size=N)
    return b.FusedGemm("x", weight, bias, transB=1, activation=activation, **MS)


PRODUCTS = {
    "matmul": lambda b: b.MatMul("x", b.weights(K, N)),
    "batched": lambda b: b.Squeeze(b.MatMul(b.Unsqueeze("x", [1]), b.weights(K, N)), [1]),
    "fused": lambda b: b.FusedMatMul("x", b.weights(N, K), transB=1, alpha=0.3, **MS),
    "gemm": lambda b: b.Gemm("x", b.weights(K, N), b.weights(1, N), alpha=0.7, beta=1.3),
    "gemm_scalar": lambda b: b.Gemm(b.Transpose("x"), b.weights(N, K), 0.5, transA=1, transB=1),
    "gemm_relu": lambda b: gemm(b, "Relu"),
    "nbits": quantized,
    "nbits_zeros": lambda b: quantized(b, zeros="packed", bias=True, flat=True),
    "nbits_real_zeros": lambda b: quantized(b, zeros="real"),
    "nbits_int8": lambda b: quantized(b, zeros="packed", accuracy_level=4),
    "nbits_8": lambda b: quantized(b, 8, zeros="packed", accuracy_level=4),
}


def model_of(product, *more_inputs):
    b = Builder()
    y = product(b)
    return b.model([info("x", FLOAT, ["rows", K]), *more_inputs], [info(y, FLOAT, ["rows", N])])


def assert_same_bits(folder, ours, packed=True, **more_feeds):
    for threads in 1, 2:
        whole = open_session(folder / "model.onnx", threads, optimise=False, packed=packed)
        cut = open_session(ours.path, threads, optimise=False, packed=packed)
        for rows in 1, 2, 7, 150:
            feeds = {"x": np.random.default_rng(rows).normal(size=(rows, K)).astype(np.float32)}
            assert bits(cut, feeds | more_feeds) == bits(whole, feeds | more_feeds), (threads, rows)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("name", PRODUCTS)
def test_the_narrowest_pieces_keep_the_bits(tmp_path, name, packed):
    ours = rewrite(f"columns=0:1:2:{int(not packed)},store", tmp_path, model_of(PRODUCTS[name]))
    (concat,) = (node for node in ours.load().graph.node if node.op_type == "Concat")
    assert len(concat.input) == (10 if packed and "nbits" not in name else 4)
    assert_same_bits(tmp_path, ours, packed)


@pytest.mark.parametrize("steps", ["", "store"])
def test_pieces_replace_the_weight_and_keep_to_their_size(tmp_path, steps):
    limit = 4 * K * 400
    model = model_of(PRODUCTS["matmul"])
    ours = rewrite(
        f"columns={limit}:{limit}:1:0,{steps}", tmp_path, model, save_as_external_data=bool(steps)
    )
    assert [tensor.dims[1] for tensor in ours.load().graph.initializer] == [256, 256, 384, 257]
    onnx.checker.check_model(ours.path, full_check=True)
    assert_same_bits(tmp_path, ours)
    assert rewrite(f"columns={4 * K * N}:1:1:0", tmp_path, model).load() == model


def test_branches_share_the_pieces_of_a_weight(tmp_path):
    def branches(b):
        weight, bodies = b.weights(K, N), {}
        for name, kind in ("then_branch", "Abs"), ("else_branch", "Neg"):
            inner = Builder(prefix=name)
            y = inner.MatMul(getattr(inner, kind)("x"), weight)
            bodies[name] = inner.graph([], [info(y, FLOAT, None)])
        return b.If("c", **bodies)

    ours = rewrite("columns=0:1:1:0,store", tmp_path, model_of(branches, info("c", BOOL, [])))
    assert (ours.cut, len(ours.load().graph.initializer)) == (2, 10)
    for choice in True, False:
        assert_same_bits(tmp_path, ours, c=np.array(choice))


@pytest.mark.parametrize(
    "model",
    [
        model_of(lambda b: gemm(b, "Softplus")),
        model_of(lambda b: b.MatMul("x", np.ones((K, N), np.float16))),
        model_of(lambda b: b.MatMul("x", b.weights(2, K, N))),
        model_of(lambda b: b.Gemm("x", b.weights(K, N), "bias"), info("bias", FLOAT, [1])),
        model_of(PRODUCTS["matmul"], info("vc0", FLOAT, [K, N])),
        model_of(lambda b: quantized(b, 2)),
    ],
    ids=["activation", "half", "stack", "fed_bias", "fed_weight", "two_bits"],
)
def test_what_is_not_proved_stays_whole(tmp_path, model):
    assert rewrite("columns=0:1:1:0", tmp_path, model).load() == model
