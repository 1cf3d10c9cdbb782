"""Start-up, reading, verifying and each report, from 10 buffers to a million, in CPU time.

Beside them: Python's csv and json modules, which are written in C and check nothing, and
OmniMalloc's validator.
"""

import csv
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import omnimalloc

from support.browser import Browser
from support.paths import BUILD
from support.tables import random_csv

SIZES = (10, 10_000, 100_000, 1_000_000)
TENSTOW = BUILD / "bin" / "tenstow"


def command_seconds(*arguments: str | Path) -> float:
    times: list[float] = []
    while sum(times) < 0.1:
        process = subprocess.Popen([TENSTOW, *arguments], stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        times.append(usage.ru_utime + usage.ru_stime)
    return statistics.mean(times)


def seconds(work: Callable[[], object]) -> float:
    start, repeats = time.process_time(), 0
    while time.process_time() - start < 0.1:
        work()
        repeats += 1
    return (time.process_time() - start) / repeats


def measure_peers(folder: Path) -> dict[str, float]:
    def read_csv() -> list[tuple[str, int, int, int, int]]:
        with open(folder / "plan.csv", newline="") as file:
            lines = csv.reader(file)
            next(lines)
            return [(name, int(a), int(b), int(c), int(d)) for name, a, b, c, d in lines]

    def write_csv() -> None:
        with open(os.devnull, "w", newline="") as file:
            csv.writer(file).writerows(rows)

    text = (folder / "plan.json").read_text()
    found = {"read CSV": seconds(read_csv), "read JSON": seconds(lambda: json.loads(text))}
    rows = read_csv()
    found["write CSV"] = seconds(write_csv)
    allocations = tuple(
        omnimalloc.Allocation(id=name, start=lower, end=upper, size=size, offset=offset)
        for name, lower, upper, size, offset in rows
    )
    pool = omnimalloc.Pool(id=0, allocations=allocations)
    found["verify"] = seconds(lambda: omnimalloc.validate_allocation(pool))
    plan = json.loads(text)
    found["write JSON"] = seconds(lambda: json.dumps(plan))
    return found


def measure_page(browser: Browser, page: Path) -> dict[str, float]:
    def script(code: str) -> float:
        timed = f"(start => ({code}, performance.now() - start))(performance.now())"
        return statistics.median(float(browser.evaluate(timed)) for _ in range(5)) / 1000

    start = time.perf_counter()
    browser.open(page)
    return {
        "page: open (wall)": time.perf_counter() - start,
        "page: redraw (wall)": script("panels[0].chart.draw()"),
        "page: search (wall)": script("panels[0].search('tensor1')"),
    }


def measure(count: int, folder: Path, browser: Browser | None) -> dict[str, float]:
    (folder / "in.csv").write_text(random_csv(count, seed=count))
    outputs = [f"--output={folder}/plan.{ending}" for ending in ("csv", "json", "html")]
    command = [str(TENSTOW), "plan", str(folder / "in.csv"), "--strategy=first-fit", *outputs]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    ours = json.loads(subprocess.check_output([BUILD / "bin" / "bench_files", folder / "plan.csv"]))
    peers = measure_peers(folder)
    found = {}
    for name, value in ours.items():
        found[name] = value
        if name in peers:
            found[f"  peer: {name}"] = peers[name]
    found["tenstow verify"] = command_seconds("verify", folder / "plan.csv")
    found["tenstow inspect"] = command_seconds("inspect", folder / "plan.csv")
    return found | (measure_page(browser, folder / "plan.html") if browser else {})


def main() -> None:
    omnimalloc.set_max_threads(1)
    print(f"start-up (tenstow --version): {1000 * command_seconds('--version'):.2f} ms\n")
    with tempfile.TemporaryDirectory() as folder:
        chromium = shutil.which("chromium")
        browser = Browser(chromium, Path(folder) / "profile") if chromium else None
        try:
            columns = [measure(count, Path(folder), browser) for count in SIZES]
        finally:
            if browser:
                browser.close()
    print(f"{'ms, by buffers':22}", *(f"{count:>10,}" for count in SIZES), "  last 10x")
    for name in columns[0]:
        growth = columns[-1][name] / columns[-2][name]
        print(f"{name:22}", *(f"{1000 * c[name]:10.3f}" for c in columns), f"{growth:9.1f}x")


if __name__ == "__main__":
    main()
