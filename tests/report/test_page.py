"""The HTML page in headless Chromium, used as a person would."""

import json
import random
import subprocess

import pytest

from support.browser import Browser
from support.paths import BUILD
from support.tables import HOSTILE_NAMES, bytes_in_use, named_buffers, plan_json, random_csv

BUFFERS = [
    {"id": "image", "lower": 0, "upper": 2, "size": 4096, "offset": 0, "shape": "u8 [64,64]"},
    {"id": "conv/out", "lower": 1, "upper": 3, "size": 8192, "offset": 4096, "shape": "i8 [8192]"},
    {"id": "logits", "lower": 2, "upper": 4, "size": 1024, "offset": 0},
]
SMALL = plan_json(BUFFERS, title="net", steps=["INPUT", "CONV_2D", "DENSE", "OUTPUT"])


@pytest.fixture(scope="module")
def browser(system_tool, tmp_path_factory):
    started = Browser(system_tool("chromium"), tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def show(browser, tenstow, tmp_path):
    def plan_and_open(text, *options, **window):
        (tmp_path / "in").write_text(text)
        outputs = ["-o", tmp_path / "plan.html", "-o", tmp_path / "plan.json"]
        tenstow("plan", tmp_path / "in", *outputs, *options)
        browser.open(tmp_path / "plan.html", **window)
        return json.loads((tmp_path / "plan.json").read_text())

    return plan_and_open


def place(browser, step, address):
    """Where the first chart has a step and an address, in the window."""
    return browser.evaluate(
        "(({ chart } = panels[0], { x, y } = chart.element.getBoundingClientRect()) =>"
        f"[x + chart.toX({step}), y + chart.toY({address})])()"
    )


def pixel(browser, step, address):
    return browser.evaluate(
        "(({ chart } = panels[0], r = devicePixelRatio) => [...chart.base.getContext('2d')"
        f".getImageData(chart.toX({step}) * r, chart.toY({address}) * r, 1, 1).data])()"
    )


def view(browser):
    return browser.evaluate("panels[0].chart.view")


def tip(browser):
    return " ".join(browser.texts("#tip:not([hidden]) :is(strong, dd)"))


@pytest.mark.parametrize("scale", [1, 2])
def test_draws_the_buffers_and_marks_the_peak(browser, show, scale):
    show(SMALL, scale=scale)
    assert browser.texts("h1, .figures b, mark") == [
        *("net", "12 KiB", "optimal", "12 KiB", "step 1", "3")
    ]
    assert browser.texts(".peak .note, li .name") == ["CONV_2D", "conv/out", "image"]
    red, _, blue, alpha = pixel(browser, 2.7, 7000)
    assert red > blue and alpha == 255
    red, _, blue, alpha = pixel(browser, 3.7, 500)
    assert red < blue and alpha == 255
    assert pixel(browser, 3.7, 7000)[3] == 0
    assert len(browser.seen("Network.requestWillBeSent")) == 1  # The page itself.


def test_hover_and_click(browser, show):
    show(SMALL)
    browser.mouse("Moved", *place(browser, 2.5, 7000))
    assert tip(browser) == "conv/out i8 [8192] 8 KiB (8,192 bytes) 4,096 steps 1 to 2 CONV_2D"
    browser.click_at(*place(browser, 3.5, 7000))
    assert tip(browser) == "step 3 OUTPUT 1 KiB (1,024 bytes)"
    assert browser.texts("h3, li .name") == ["1 alive at step 3", "logits"]
    browser.mouse("Moved", 5, 5)
    assert tip(browser) == ""


def test_zoom_keeps_the_point_under_the_pointer_and_drag_moves(browser, show):
    show(SMALL)
    whole = view(browser)
    x, y = map(round, place(browser, 2.5, 7000))
    browser.mouse("Wheel", x, y, deltaX=0, deltaY=-300)
    assert view(browser)["width"] < 0.6 * whole["width"]
    assert place(browser, 2.5, 7000) == pytest.approx([x, y], abs=2)
    browser.mouse("Pressed", x, y, button="left", clickCount=1)
    browser.mouse("Moved", x + 50, y + 20, button="left")
    browser.mouse("Released", x + 50, y + 20, button="left", clickCount=1)
    assert place(browser, 2.5, 7000) == pytest.approx([x + 50, y + 20], abs=2)
    browser.click_at(x, y, count=2)
    assert view(browser) == whole
    browser.press("+")
    browser.press("ArrowRight")
    assert view(browser)["x"] == pytest.approx(1.4)
    browser.click(".out")
    assert view(browser) == whole


def test_search_dims_the_rest(browser, show):
    show(SMALL)
    browser.press("/")
    browser.type("U8 [64")
    assert browser.texts(".total, li .name") == ["1 of 3", "image"]
    assert pixel(browser, 0.7, 1000)[3] == 255
    assert pixel(browser, 2.7, 7000)[3] < 64


def test_light_and_dark(browser, show):
    def brightness():
        colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0])

    show(SMALL, dark=True)
    assert brightness() < 40
    browser.click("#theme")
    assert brightness() > 220


def test_names_stay_text(browser, show):
    buffers = [buffer | {"lower": 0, "upper": 1} for buffer in named_buffers(HOSTILE_NAMES)]
    plan = show(plan_json(buffers, title=HOSTILE_NAMES[0], steps=[HOSTILE_NAMES[2]]))
    assert browser.texts("li .name") == HOSTILE_NAMES
    assert browser.texts("li .note") == [
        f"{name}, from {HOSTILE_NAMES[2]}" for name in HOSTILE_NAMES
    ]
    assert browser.texts("h1, .peak .note") == [HOSTILE_NAMES[0], HOSTILE_NAMES[2]]
    browser.mouse("Moved", *place(browser, 0.3, plan["buffers"][2]["offset"] + 2048))
    assert browser.texts("#tip strong") == [HOSTILE_NAMES[2]]
    found = "[window.hacked ?? null, document.scripts.length, document.images.length]"
    assert browser.evaluate(found) == [None, 2, 0]


def test_one_of_sixty_thousand_can_be_found(browser, show):
    plan = show(random_csv(60_000), "--strategy", "first-fit")
    wanted = plan["buffers"][2000 * 20 + 7]
    browser.press("/")
    browser.type(wanted["id"])
    browser.press("Enter")
    assert browser.texts(".total") == ["1 of 60,000"]
    middle = (wanted["lower"] + wanted["upper"]) / 2, wanted["offset"] + wanted["size"] / 2
    browser.mouse("Moved", *place(browser, *middle))
    assert browser.texts("#tip strong") == [wanted["id"]]


def test_the_curve_counts_shared_bytes_once(browser, show):
    rng = random.Random(1)
    buffers = []
    for i in range(60):
        lower = rng.randrange(30)
        buffer = {"id": str(i), "lower": lower, "upper": lower + rng.randint(3, 9), "size": 64}
        if i % 3:
            buffer |= {"size": rng.randint(0, 40), "parent": str(i - i % 3)}
            buffer |= {"parent_offset": rng.randint(0, 24)}
        else:
            buffer["gaps"] = [
                {"lower": lower + 1, "upper": lower + 3, "begin": 8, "end": 8 + i % 9}
            ]
        buffers.append(buffer)
    plan = show(plan_json(buffers), "--strategy", "quick")
    alive = [len(set().union(*bytes_in_use(plan["buffers"], s).values())) for s in range(40)]
    drawn = "[...Array(40).keys()].map(s => plans[0].liveBytes(s - Number(plans[0].origin)))"
    assert browser.evaluate(drawn) == alive
    assert browser.evaluate("plans[0].bound") == max(alive) == plan["lower_bound_bytes"]


@pytest.mark.parametrize(
    ("rows", "peak"),
    [
        ("", "step 0"),
        ("a,3,3,0\n", "step 3"),
        (f"a,{2**62 + 1},{2**62 + 3},8\n", f"step {2**62 + 1:,}"),
        (f"a,{1 - 2**63},{2**63 - 1},{2**62}\n", f"step {1 - 2**63:,}"),
    ],
)
def test_extreme_plans(browser, show, rows, peak):
    show("id,lower,upper,size\n" + rows, width=420)
    browser.evaluate("for (let i = 0; i < 80; i++) panels[0].chart.zoom(0.5, 0.5)")
    browser.settle()
    assert browser.texts(".peak b") == [peak]


def test_the_further_lines_of_a_title_are_a_note(browser, show):
    show(plan_json(BUFFERS, title="net\nTiling is stopped by <b>."))
    assert browser.texts("h1, .remark") == ["net", "Tiling is stopped by <b>."]


def test_before_and_after_share_a_scale(browser, tmp_path):
    (tmp_path / "before").write_text(SMALL)
    (tmp_path / "after").write_text(plan_json([BUFFERS[0] | {"size": 3072}]))
    paths = [tmp_path / name for name in ("before", "after", "both.html")]
    subprocess.run([BUILD / "tests" / "tool_compare", *paths], check=True)
    browser.open(paths[2])
    assert browser.texts("h2, mark") == ["Before", "optimal", "After", "75% smaller"]
    assert len(set(browser.evaluate("panels.map(panel => panel.chart.toY(4096))"))) == 1
