"""The page in a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import armnn
from tests.support.hostile import SPELLED_OUT, hostile_backend, hostile_model
from tests.support.real_models import REAL_MODELS

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
WIDTH, HEIGHT = 1440, 900


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = shutil.which("chromium")
    if chromium is None:
        give_up = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("chromium is not on PATH (on Debian: apt-get install chromium)")
    environment = os.environ | {"HOME": str(tmp_path_factory.mktemp("home"))}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=OFFLINE_FLAGS, env=environment
        )


@pytest.fixture
def explain(cli, browser):
    """Write a page and open it. It may load nothing else, and its script must not fail."""
    page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}, offline=True)
    requests, faults = [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("pageerror", "console"):
        page.on(event, lambda fault: faults.append(str(fault)))

    def open_page(*arguments):
        cli("explain", *arguments, "--html", "page.html")
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield open_page
    assert requests == [page.url]
    assert faults == []
    page.close()


def style(page, selector, name):
    return page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{name}")


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_five_layers_are_drawn_as_a_flow(explain, five_layers):
    page = explain(five_layers, "--profile")
    columns = [dot.get_attribute("cx") for dot in page.locator("circle").all()]
    assert columns[0] == columns[2] != columns[1] == columns[3] == columns[4]
    assert page.locator("path.transfer").all_text_contents() == ["a", "b", "c"]
    assert page.locator(".row", has_text=" ms").count() == 5
    assert "shift (Add)" in page.inner_text("#time")

    page.locator("#refusals tr", has_text="not int64").get_by_role("button").click()
    assert page.locator(".row:not(.faded) .muted").all_inner_texts() == ["count"]
    assert "it adds float32, not int64" in page.inner_text("#details")
    page.keyboard.press("Escape")
    assert page.locator(".faded").count() == 0

    page.locator(".row", has_text="clip").hover()
    assert "transferred from SampleDynamic (import)" in page.inner_text("#details")
    page.locator("#details").get_by_role("button", name="double").click()
    assert "double" in page.inner_text(".row.chosen")
    page.keyboard.press("ArrowRight")
    assert "flip" in page.inner_text(".row.chosen")

    light = style(page, "body", "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert style(page, "body", "backgroundColor") != light
    page.set_viewport_size({"width": 400, "height": 800})
    assert fits_the_window(page)


def test_inner_layers_and_fallbacks_lead_to_the_picture(explain, nested_bodies, with_kernel):
    def decline(x):
        raise armnn.RunDeclinedError("<b>too hot</b>")

    listed = f"{with_kernel('Neg', decline)},SampleDynamic,CpuRef"
    page = explain(nested_bodies, "-b", listed, "--profile")
    page.locator("#bodies").get_by_role("button", name="SampleDynamic").click()
    assert page.locator(".row:not(.faded) .muted").all_inner_texts() == ["grow"]
    assert page.locator(".row.chosen .depth").all_inner_texts() == ["", "then_branch"]
    page.locator("#details").get_by_role("button", name="loop").click()
    assert "Loop" in page.inner_text(".row.chosen")
    page.locator("#fallbacks").get_by_role("button").click()
    assert "<b>too hot</b>" in page.inner_text("#details")


@pytest.mark.parametrize("layers", [2, 100], ids=["flow", "map"])
def test_names_stay_text(layers, explain, save):
    model = save(hostile_model(layers)).rename("<img src=x>.onnx")
    with hostile_backend() as backend_id:
        page = explain(model, "-b", f"{backend_id},<img/src=y>,CpuRef", "--profile")
    page.locator("[data-layer='1']").first.click()
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert page.inner_text("h1") == "<img src=x>.onnx"
    assert page.inner_text(".reason") == SPELLED_OUT + r"\ud800"
    assert page.inner_text("#details p") == f"{SPELLED_OUT}/1"
    assert r"<img/src=x>\x1b[31m\udc80" in page.inner_text("#details")
    assert fits_the_window(page)


@pytest.mark.parametrize(
    ("name", "module"),
    [("minilm", "encoder/layer.0"), pytest.param("piper", "dec", marks=pytest.mark.slow)],
)
def test_a_real_model_is_drawn_as_a_readable_map(name, module, explain):
    page = explain(REAL_MODELS[name].path(), "--profile")
    counts = page.locator("#backends td:nth-child(3)").all_inner_texts()
    on_sample, on_reference = (int(count.replace(",", "")) for count in counts)
    assert page.locator("i.c0").count() == on_sample > 50
    assert page.locator("i.reference").count() == on_reference
    assert style(page, "i.c0", "backgroundColor") != style(page, "i.reference", "backgroundColor")
    assert page.locator("i").first.bounding_box()["width"] >= 9
    assert page.locator("#picture").bounding_box()["height"] < 1.1 * HEIGHT
    assert module in page.locator(".module").all_inner_texts()
    assert fits_the_window(page)

    page.fill("#search", "sampledynamic add")
    assert page.locator("i:not(.faded)").count() == on_sample
    page.locator("#time table").last.get_by_role("button").first.click()
    page.check("#shade")
    assert page.locator("i.chosen").evaluate("e => e.style.getPropertyValue('--heat')") == "100%"
