"""The cache under kills, races, damage and disks that are full or read-only."""

import os
import shutil
import stat
import struct
import subprocess
import time
from pathlib import Path

import pytest

from support.paths import BUILD
from support.runners import save_model, seeded

STAGES = [
    "copying the weights",
    "optimising the graph",
    "storing the graph",
    "packing the weights",
    "storing the entry",
]
TEXT = """m (float[3, 384] x) => (float[3, 384] y) {
    a = MatMul(x, u)  b = Add(a, bias)  c = MatMul(b, v)  d = Mul(c, gain)  y = Tanh(d) }"""


def save(path, seed=0):
    weights = {"u": (384, 384), "v": (384, 384), "bias": (3, 384), "gain": (384,)}
    arrays = {
        name: seeded(*shape, seed=seed + i) / 20 for i, (name, shape) in enumerate(weights.items())
    }
    return save_model(path, TEXT, **arrays)


class Opener:
    """tests/weights/tool_open.c"""

    def __init__(self, model, prefix=()):
        self.process = subprocess.Popen(
            [*prefix, BUILD / "tests" / "tool_open", model],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )

    def reach(self, stage):
        while (line := self.process.stdout.readline()) != f"stage {stage}\n":
            assert line.startswith("stage "), line
            self.process.stdin.write("\n")
        return self

    def finish(self, say=""):
        """The last line."""
        output = self.process.communicate(say)[0]
        assert self.process.returncode == 0
        return output.splitlines()[-1].strip()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "m.onnx")


@pytest.fixture
def ran(model):
    """How a right run's line starts. It is taken with no cache."""
    line = Opener(
        model, ["env", "-u", "TENSTOW_CACHE", "-u", "HOME", "-u", "XDG_CACHE_HOME"]
    ).finish()
    assert line.endswith("private there is no cache, since neither TENSTOW_CACHE nor HOME is set")
    return " ".join(line.split()[:2])


def suffixes(cache):
    return sorted(path.suffix for path in cache.iterdir())


def test_an_entry_is_found_by_content_and_is_the_users_alone(cache, model, ran, tmp_path):
    assert Opener(model).finish() == f"{ran} prepared"
    assert Opener(shutil.copy(model, tmp_path / "copy.onnx")).finish() == f"{ran} found"
    [entry] = cache.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, entry)] == [0o700, 0o400]

    before = model.stat()
    save(model, seed=9)
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    other = Opener(model).finish()
    assert other.endswith("prepared") and not other.startswith(ran)


@pytest.mark.parametrize("stage", STAGES)
def test_killed_at_any_stage(cache, model, ran, stage):
    Opener(model).reach(stage).kill()
    assert suffixes(cache) == [".partial"]
    assert Opener(model).finish() == f"{ran} prepared"
    assert suffixes(cache) == [".entry"]


def test_killed_between_stages(cache, model, ran, tenstow):
    for step in range(20):
        opener = Opener(model).reach(STAGES[step % 5])
        opener.process.stdin.write("\n" * 5)
        time.sleep(step // 5 * 0.001)
        opener.kill()
        assert Opener(model).finish().startswith(ran)
        tenstow("cache", "clear")
        assert suffixes(cache) == []


@pytest.mark.parametrize("stage", STAGES)
def test_cancelled_at_any_stage(cache, model, stage):
    assert Opener(model).reach(stage).finish("cancel\n").endswith("opening was cancelled")
    assert suffixes(cache) == []


@pytest.mark.parametrize("first_dies", [False, True])
def test_eight_openers_prepare_once(cache, model, ran, first_dies):
    first = Opener(model).reach("packing the weights")
    others = [Opener(model).reach("waiting for another process to prepare it") for _ in range(7)]
    for other in others:
        other.process.stdin.write("\n" * 9)
    lines = [first.kill() if first_dies else first.finish()] + [other.finish() for other in others]
    assert sorted(filter(None, lines)) == [f"{ran} found"] * (7 - first_dies) + [f"{ran} prepared"]
    assert suffixes(cache) == [".entry"]


def test_eight_openers_race(cache, model, ran):
    openers = [Opener(model, ["sh", "-c", 'exec "$@" </dev/null', "sh"]) for _ in range(8)]
    assert sorted(o.finish() for o in openers) == [f"{ran} found"] * 7 + [f"{ran} prepared"]


def parts_of(entry):
    """A byte in use in each part of the file: see src/weights/entry.h."""
    data = entry.read_bytes()
    notes, path, outline, _, _, runs, weights, blocks = struct.unpack_from("8Q", data, 32)
    spans = [struct.unpack_from("2Q", data, runs + 24 * i) for i in range(weights + blocks)]
    assert (weights, blocks) == (4, 2)
    places = [0, 20, 40, 100, 170, notes, notes + path + 9, notes + path + outline + 9, runs + 8]
    return places + [offset + size // 2 for offset, size in spans]


def test_damage_to_any_part_is_mended(cache, model, ran):
    Opener(model).finish()
    [entry] = cache.iterdir()

    def flip(place):
        with entry.open("r+b") as file:
            byte = os.pread(file.fileno(), 1, place)[0]
            os.pwrite(file.fileno(), bytes([byte ^ 0x40]), place)

    size = entry.stat().st_size
    damages = [lambda place=place: flip(place) for place in parts_of(entry)]
    damages += [lambda n=n: os.truncate(entry, n) for n in (0, 100, size // 2, size - 30)]
    damages += [lambda: entry.write_bytes(bytes(size)), lambda: entry.chmod(0o666)]
    damages += [lambda: (entry.unlink(), os.mkfifo(entry))]
    for damage in damages:
        entry.chmod(0o600)
        damage()
        assert Opener(model).finish() == f"{ran} prepared"
    assert Opener(model).finish() == f"{ran} found"


def test_another_models_entry_is_not_believed(cache, model, ran, tmp_path):
    Opener(model).finish()
    [entry] = cache.iterdir()
    Opener(save(tmp_path / "other.onnx", seed=9)).finish()
    [other] = set(cache.iterdir()) - {entry}
    other.replace(entry)
    assert Opener(model).finish() == f"{ran} prepared"


@pytest.mark.parametrize("stage", STAGES)
def test_a_model_overwritten_while_it_is_prepared(cache, model, ran, stage, tmp_path):
    original = shutil.copy(model, tmp_path / "original.onnx")
    opener = Opener(model).reach(stage)
    save(model, seed=9)
    line = opener.finish()
    assert line == f"{ran} prepared" or line.endswith("changed while it was being opened")
    assert Opener(original).finish().startswith(ran)


@pytest.fixture
def mounted(system_tool, cache):
    """A prefix for a command that sees the cache mounted as these arguments of `mount` say."""
    unshare = [system_tool("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        assert not os.environ.get("TENSTOW_NO_SKIP")
        pytest.skip("this user cannot make a mount namespace")
    cache.mkdir()
    return lambda how: [*unshare, "sh", "-c", f'mount {how} "$0" && exec "$@"', cache]


@pytest.mark.parametrize("stage", STAGES)
def test_a_disk_that_fills_at_any_stage(cache, model, ran, mounted, stage):
    opener = Opener(model, mounted("-t tmpfs -o size=16m none")).reach(stage)
    filler = Path(f"/proc/{opener.process.pid}/root{cache}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(17 << 20))
    line = opener.finish()
    assert line.startswith(f"{ran} {'prepared' if stage == STAGES[-1] else 'private'} ")


def test_the_cache_never_fills_a_disk(model, ran, mounted):
    line = Opener(model, mounted("-t tmpfs -o size=3m none")).finish()
    assert line.startswith(f"{ran} private ") and "the disk has 3.0 MiB free" in line


def test_a_cache_in_memory_says_so(model, ran, mounted):
    line = Opener(model, mounted("-t tmpfs none")).finish()
    assert line == f"{ran} prepared the cache is on a file system in memory"


def test_a_read_only_cache_is_used(cache, model, ran, mounted):
    read_only = mounted(f"--bind -o ro {cache}")
    assert Opener(model, read_only).finish() == f"{ran} private {cache}: Read-only file system"
    Opener(model).finish()
    assert Opener(model, read_only).finish() == f"{ran} found"


@pytest.mark.unsanitized  # Its coverage files are above the limit.
def test_a_limit_on_file_sizes_is_not_fatal(cache, model, ran):
    line = Opener(model, ["sh", "-c", 'ulimit -f 1000; exec "$@"', "sh"]).finish()
    assert line.startswith(f"{ran} private this process may write no file above")


def test_the_least_recently_used_goes_first(cache, tenstow, tmp_path, monkeypatch):
    a, b, c = (save(tmp_path / f"{seed}.onnx", seed) for seed in (0, 10, 20))
    tenstow("prepare", a)
    monkeypatch.setenv("TENSTOW_CACHE_LIMIT", str(tenstow.json("cache")["bytes"] * 5 // 2))
    for path in b, a, c:
        time.sleep(0.02)  # File times are that coarse.
        Opener(path).finish()
    assert [entry["model"] for entry in tenstow.json("cache")["entries"]] == [str(c), str(a)]

    monkeypatch.setenv("TENSTOW_CACHE_LIMIT", "2MiB")
    assert Opener(b).finish().endswith("TENSTOW_CACHE_LIMIT is 2.0 MiB")
    assert "TENSTOW_CACHE_LIMIT is 2.0 MiB" in tenstow.refuses("prepare", b)
    monkeypatch.setenv("TENSTOW_CACHE_LIMIT", "lots")
    assert "TENSTOW_CACHE_LIMIT" in tenstow.refuses("cache")


def test_the_commands(cache, model, tenstow, tmp_path):
    assert tenstow.json("cache")["entries"] == [] and not cache.exists()
    [entry] = tenstow.json("prepare", model)["entries"]
    assert (
        str(model) in tenstow("cache", "list").stdout and entry in tenstow("prepare", model).stdout
    )
    weights = tenstow.json("run", model)["weights"]
    assert (weights["entry"], weights["prepared"], weights["why_private"]) == (entry, False, None)
    assert weights["private_bytes"] == 0 and weights["shared_bytes"] > 1 << 20
    assert "0 B private, 1.1 MiB shared" in tenstow("run", model).stdout
    assert tenstow.json("prepare", model, "--setting=graph_optimization_level=basic")[
        "entries"
    ] != [entry]

    small = save_model(tmp_path / "small.onnx", "m (float[1] x) => (float[1] y) { y = Neg(x) }")
    assert "nothing to prepare" in tenstow("prepare", small).stdout
    (cache / "notes.txt").write_text("not ours")
    assert tenstow.json("cache", "clear")["removed_bytes"] > 4 << 20
    assert suffixes(cache) == [".txt"]
    assert "list or clear" in tenstow.refuses("cache", "empty")


def test_the_default_folder(model, tenstow, tmp_path):
    home = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    for more, folder in ({}, ".cache"), ({"XDG_CACHE_HOME": f"{tmp_path}/x"}, "x"):
        assert tenstow.json("cache", env=home | more)["folder"] == f"{tmp_path}/{folder}/tenstow"


def test_every_allocation_of_tiling_may_fail(cache, tmp_path):
    """The whole graph answers wherever the tiled one cannot."""
    text = """m (float[1, 1, 4000] x) => (float[1, 2, ?] y) {
        a = Conv(x, up)  b = InstanceNormalization(a, scale, scale)  c = Relu(b)
        y = Conv<pads = [1, 1]>(c, down) }"""
    weights = {"up": seeded(64, 1, 3), "scale": seeded(64), "down": seeded(2, 64, 3)}
    path = save_model(tmp_path / "m.onnx", text, **weights)
    answer = Opener(path).finish().split()[1]
    tool = [BUILD / "tests" / "tool_open", path, "starve", "50000"]
    done = subprocess.run(tool, capture_output=True, text=True, check=False)
    assert (done.returncode, set(done.stdout.splitlines())) == (0, {answer, f"{answer} tiled"})


def test_every_allocation_may_fail(cache, model, ran):
    tool = [BUILD / "tests" / "tool_open", model, "starve"]
    done = subprocess.run(tool, capture_output=True, text=True, check=False)
    assert (done.returncode, set(done.stdout.splitlines())) == (0, {ran.split()[1]})
