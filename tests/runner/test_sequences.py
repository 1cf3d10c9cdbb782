"""Many sequences on one model, through the command and the scheduler."""

import json

import numpy as np
import onnx
import pytest

from support.decoders import VOCABULARY, Builder, PlainLoop, decoder
from support.exports import CACHED_HEADS, HEAD, HEADS, declare_head, llama, save_pair
from support.newer_runtime import newer_runtime
from support.paths import BUILD
from support.shell import run
from support.state_tool import Refused, StateTool

RANDOM = np.random.default_rng(0)
PROMPTS = [RANDOM.integers(VOCABULARY, size=size) for size in (1, 7, 250, 129, 40)]
POSITION_BYTES = 2 * 2 * CACHED_HEADS * HEAD * 4


@pytest.fixture
def arguments(tmp_path):
    def make(model, prompts, count=12):
        onnx.save(model, tmp_path / "model.onnx")
        inputs = []
        for i, prompt in enumerate(prompts):
            np.save(tmp_path / f"{i}.npy", prompt)
            inputs += ["--input", f"input_ids={tmp_path}/{i}.npy"]
        options = "--max-new-tokens", count, "--threads", 1
        return "generate", tmp_path / "model.onnx", *inputs, *options

    return make


@pytest.fixture
def newer(monkeypatch):
    monkeypatch.setenv("TENSTOW_ONNXRUNTIME", str(newer_runtime()))


def tokens_of(result):
    return [sequence["tokens"] for sequence in result["sequences"]]


def plainly(model, prompts, count=12, head=HEAD):
    if model.graph.input[-1].type.tensor_type.shape.dim[-1].dim_param == "kv_cache_dim":
        model = declare_head(model, head)
    return [PlainLoop(model).generate(prompt, count) for prompt in prompts]


@pytest.mark.parametrize("head", [16, 48])
def test_an_undeclared_head_size_is_read_from_the_graph(tenstow, arguments, head):
    model = llama(head=head)
    result = tenstow.json(*arguments(model, PROMPTS[2:3]))
    assert [result["tokens"]] == plainly(model, PROMPTS[2:3], head=head)
    assert (result["chunk_tokens"], result["finish"]) == (128, "length")


@pytest.mark.parametrize("style", ["concat", "mha", "trimmed"])
def test_other_caches_have_their_sizes_read_too_or_are_refused(tenstow, arguments, style):
    model = decoder(style)
    expected = plainly(model, PROMPTS[1:2])
    for value in (*model.graph.input[3:], *model.graph.output[1:]):
        value.type.tensor_type.shape.dim[3].dim_param = "head"
    if style == "trimmed":
        assert "do not give the shape" in tenstow.refuses(*arguments(model, PROMPTS[1:2]))
    else:
        assert [tenstow.json(*arguments(model, PROMPTS[1:2]))["tokens"]] == expected


@pytest.mark.parametrize(
    ("model", "why_turns"),
    [
        (llama(), None),
        (decoder("gqa"), None),
        (llama(bits=4), "rounds one row otherwise than several"),
        (llama(quirk="sees_padding"), "would see the other rows' lengths"),
        (llama(quirk="mixes_rows"), "works across rows"),
        (decoder("gqa", "quantized"), "one scale for all rows"),
        (decoder("concat"), "in place"),
        (decoder("stateless"), "in place"),
    ],
    ids=["llama", "positions", "4 bits", "padding", "rows", "dynamic", "concat", "stateless"],
)
def test_each_sequence_gets_the_tokens_of_a_plain_loop(tenstow, arguments, model, why_turns):
    result = tenstow.json(*arguments(model, PROMPTS))
    assert tokens_of(result) == plainly(model, PROMPTS)
    assert result["batch_rows"] == (1 if why_turns else len(PROMPTS))
    assert why_turns in result["why_turns"] if why_turns else result["why_turns"] is None


def test_kernels_that_round_a_batch_otherwise_are_noticed(tenstow, arguments):
    """Without packed weights, ONNX Runtime has another kernel for one row."""
    model = llama()
    result = tenstow.json(*arguments(model, PROMPTS), "--setting", "session.disable_prepacking=1")
    assert "other logits in a batch of 5 than alone" in result["why_turns"]
    assert (tokens_of(result), result["batch_rows"]) == (plainly(model, PROMPTS), 1)


@pytest.mark.parametrize("model", [llama(), decoder("concat")], ids=["in place", "concat"])
@pytest.mark.parametrize("running", [8, 3, 1])
def test_a_common_beginning_is_computed_once(tenstow, arguments, model, running):
    common = RANDOM.integers(VOCABULARY, size=512)
    prompts = [np.append(common, RANDOM.integers(VOCABULARY, size=2 + i)) for i in range(8)]
    result = tenstow.json(*arguments(model, prompts, 6), "--max-running", running)
    assert tokens_of(result) == plainly(model, prompts, 6)
    assert result["shared_tokens"] == 7 * 512
    if running == 8 and not result["why_turns"]:
        assert result["state_bytes"] == (512 + 8 * 32) * POSITION_BYTES


@pytest.mark.parametrize("model", [llama(), decoder("concat")], ids=["in place", "concat"])
def test_a_sequence_waits_for_room_or_is_refused_alone(tenstow, arguments, model):
    prompts = [RANDOM.integers(VOCABULARY, size=200) for _ in range(6)]
    command, expected = arguments(model, prompts), plainly(model, prompts)
    needed = tenstow.json(*command, "--budget", 1000, status=1)["needed_bytes"]
    free = tenstow.json(*command)
    for budget in needed, 2 * needed:
        result = tenstow.json(*command, "--budget", budget)
        assert tokens_of(result) == expected
        assert result["state_bytes"] <= min(budget, free["state_bytes"] / 2)

    prompts[2] = RANDOM.integers(VOCABULARY, size=1500)
    done = tenstow(*arguments(model, prompts), "--json", "--budget", needed, status=1)
    assert "prompt 2: a sequence of 1,511 positions does not fit" in done.stderr
    result = json.loads(done.stdout)
    assert tokens_of(result) == [*expected[:2], [], *expected[3:]]
    assert result["sequences"][2]["finish"] == "failed"


def test_a_bad_id_fails_only_its_own_sequence(tenstow, arguments):
    model = llama()
    done = tenstow(*arguments(model, [PROMPTS[1], [VOCABULARY], PROMPTS[4]]), status=2)
    assert "prompt 1: at position 0" in done.stderr
    lines = [list(map(int, line.split())) for line in done.stdout.splitlines()[:3]]
    assert lines == [*plainly(model, PROMPTS[1:2]), [], *plainly(model, PROMPTS[4:])]


def test_the_context_length_stops_it_with_its_tokens(tenstow, arguments):
    model = llama(context=48)
    done = tenstow(*arguments(model, [PROMPTS[4], PROMPTS[1]], 30), "--json", "--budget", "1GiB")
    assert "stopped after 9 tokens, at the model's context length of 48" in done.stderr
    result = json.loads(done.stdout)
    assert [sequence["finish"] for sequence in result["sequences"]] == ["context", "length"]
    assert tokens_of(result) == plainly(model, PROMPTS[4:], 9) + plainly(model, PROMPTS[1:2], 30)
    assert "129 positions, and the model's context has 48" in tenstow.refuses(
        *arguments(model, PROMPTS[3:4])
    )


@pytest.mark.parametrize(
    ("style", "counted"), [("concat", False), ("stateless", False), ("concat", True)]
)
def test_a_table_of_positions_sets_the_context_length(tenstow, arguments, style, counted):
    """GPT-2 looks up `position_ids`. OPT counts the mask's ones, and adds 2."""
    model, b, positions = decoder(style), Builder(prefix="table"), "position_ids"
    if counted:
        mask = b.Cast("attention_mask", to=7)
        every = b.Sub(b.Mul(b.CumSum(mask, 1), mask), 1)
        positions = b.Add(b.Slice(every, b.Neg(b.Shape("input_ids", start=1)), [99], [1]), 2)
    signal = next(node for node in model.graph.node if node.op_type == "Sin")
    table = b.value(RANDOM.normal(size=(45 + 2 * counted, 32)))
    signal.op_type, signal.input[:] = "Gather", [table, positions]
    model.graph.initializer.extend(b.constants)
    for node in reversed(b.nodes):
        model.graph.node.insert(0, node)
    result = tenstow.json(*arguments(model, PROMPTS[4:]))
    assert ([result["tokens"]], result["finish"]) == (plainly(model, PROMPTS[4:], 6), "context")


def test_a_sliding_window_stops_growing(tenstow, arguments, newer):
    model, whole = llama(windows=(20, 40)), llama(windows=(20, 40), windowed_cache=False)
    sizes = []
    for prompt in PROMPTS[1], PROMPTS[2]:
        result = tenstow.json(*arguments(model, [prompt], 60), "--budget", "1GiB")
        assert [result["tokens"]] == plainly(whole, [prompt], 60)
        sizes.append(result["state_bytes"])
    assert sizes == [(32 + 48) * POSITION_BYTES // 2] * 2
    assert tokens_of(tenstow.json(*arguments(model, PROMPTS, 60))) == plainly(whole, PROMPTS, 60)


def test_a_window_that_something_else_reads_has_a_fixed_shape(tenstow, arguments, newer):
    model, whole = llama(windows=(20,)), llama(windows=(20,), windowed_cache=False)
    model.graph.node.append(onnx.helper.make_node("Shape", ["present.0.key"], ["shape"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("shape", 7, [4]))
    result = tenstow.json(*arguments(model, PROMPTS[4:], 30))
    assert [result["tokens"]] == plainly(whole, PROMPTS[4:], 30)


def test_a_window_is_cut_back_only_until_it_has_dropped_positions(tmp_path, newer):
    with StateTool(tmp_path, llama(windows=(20,)), mode="generate") as tool:
        first = tool("generate", prompt=list(range(30)), count=1)["tokens"]
        tool("truncate", length=25)
        again = tool("generate", prompt=list(range(25, 30)), count=9, resume=1)["tokens"]
        assert again[:1] == first
        with pytest.raises(Refused, match="not cut back"):
            tool("truncate", length=36)
        with pytest.raises(Refused, match="has room for 32 positions"):
            tool("start", "past_key_values.0.key", np.zeros((1, 2, 33, HEAD), np.float32))


def traffic(tmp_path, model, *arguments):
    onnx.save(model, tmp_path / "model.onnx")
    tool = BUILD / "tests" / "tool_sequences"
    result = json.loads(run(tool, tmp_path / "model.onnx", *map(str, arguments)))
    assert result["bytes_left"] == 0
    assert min(result["checked"] / 100, result["forks"], result["shared_tokens"]) >= 1
    return result


@pytest.mark.parametrize(
    ("model", "batches"),
    [(llama(), True), (llama(head=16, bits=4), False), (decoder("concat"), False)],
    ids=["batched", "4 bits", "concat"],
)
def test_neighbours_change_no_bit_of_the_logits(tmp_path, model, batches):
    result = traffic(tmp_path, model, 1, 80, 0)
    assert (result["batch_rows"] > 3, result["takes_turns"]) == (batches, not batches)
    assert result["failures"] == 0


def test_nor_do_they_with_windows_on_a_newer_engine(tmp_path, newer):
    assert traffic(tmp_path, llama(windows=(20,)), 2, 80, 0)["failures"] == 0


def test_a_newer_engine_batches_only_with_a_head_for_each_thread(tenstow, arguments, newer):
    command = arguments(llama(), PROMPTS[:2])[:-1]
    assert tenstow.json(*command, HEADS)["batch_rows"] == 2
    assert "more threads than heads" in tenstow.json(*command, HEADS + 1)["why_turns"]


def test_an_older_engine_is_named_as_the_cause(tenstow, arguments, monkeypatch):
    monkeypatch.delenv("TENSTOW_ONNXRUNTIME", raising=False)  # The environment's own is older.
    assert "needs ONNX Runtime 1.29" in tenstow.refuses(*arguments(llama(windows=(20,)), [[1]]))


def test_traffic_keeps_its_budget(tmp_path):
    assert 1 < traffic(tmp_path, llama(), 3, 80, 500_000)["batch_rows"] < 6


def test_traffic_survives_allocations_that_fail(tmp_path):
    assert traffic(tmp_path, llama(), 4, 80, 0, 97)["failures"] > 5


@pytest.mark.parametrize(
    ("kind", "budget", "burst"),
    [("paged", 0, 1), ("paged", 1 << 22, 3), ("concat", 0, 1), ("encoder", 0, 1)],
)
def test_each_allocation_and_mapping_may_fail(tmp_path, kind, budget, burst):
    if kind == "encoder":
        save_pair(tmp_path, True, ["first", "with_past"], decoder_start_token_id=0)
    else:
        onnx.save(llama(layers=1) if kind == "paged" else decoder(kind), tmp_path / "model.onnx")
    stride = 7 if kind == "encoder" else 1  # Its eight sequences make much the same calls.
    tool = BUILD / "tests" / "tool_scarcity"
    result = json.loads(run(tool, tmp_path, *map(str, (budget, burst, stride))))
    assert result["harmed"] > 50
    assert (result["batch_rows"] > 1) == (kind == "paged")
    assert (result["shared_tokens"] > 0) == (kind != "encoder")


def test_opening_a_folder_may_run_out_of_memory(tmp_path, cache):
    save_pair(tmp_path / "t5", True, ["first", "with_past"], decoder_start_token_id=0)
    tool = BUILD / "tests" / "tool_scarcity"
    assert json.loads(run(tool, tmp_path / "t5", "0", "1", "41", "open"))["harmed"] > 40


def test_sampling_follows_the_seed_and_not_the_neighbours(tenstow, arguments):
    model, sampling = llama(), ("--temperature", 0.9, "--top-k", 50, "--top-p", 0.95)
    first = tenstow.json(*arguments(model, PROMPTS[1:2]), *sampling)
    together = tenstow.json(*arguments(model, PROMPTS), *sampling, "--seed", first["seed"])
    assert tokens_of(together)[1] == first["tokens"]
    command, greedy = arguments(model, PROMPTS[1:2]), plainly(model, PROMPTS[1:2])[0]
    drawn = [tenstow.json(*command, "--top-p", 1, "--seed", seed)["tokens"] for seed in (0, 1)]
    assert greedy != drawn[0] != drawn[1]
    for options in ("--top-k", 1), ("--top-p", 1e-9), ("--temperature", 0, "--top-k", 9):
        assert tenstow.json(*command, *options)["tokens"] == greedy
    twice = *arguments(model, PROMPTS[1:2] * 2), "--top-p", 1
    assert tokens_of(tenstow.json(*twice, "--seed", 1, "--seed", 0)) == drawn[::-1]
    one, other = tenstow.json(*twice)["sequences"]
    assert one["seed"] != other["seed"]
    assert (
        tenstow.json(*command, "--top-p", 1, "--seed", other["seed"])["tokens"] == other["tokens"]
    )
    assert "3 times, for 2 sequences" in tenstow.refuses(*twice, *("--seed", 1) * 3)
    assert "--top-p must be" in tenstow.refuses(*command, "--top-p", 1.5)
    assert '--seed: "x" is not' in tenstow.refuses(*command, "--seed", "x")
