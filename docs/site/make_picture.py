"""Remakes the README's picture from a real page of `armnn explain`. `make picture` runs this."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[1] / "explain.png"
WIDTH, HEIGHT = 1100, 786
BLOCK = """
<ir_version: 8, opset_import: ["": 17]>
block (float[1, 16, 56, 56] image) => (float[1, 16, 1, 1] features) {
    [conv1] a = Conv <pads = [1, 1, 1, 1]> (image, w1)
    [relu] b = Relu(a)
    [conv2] c = Conv <pads = [1, 1, 1, 1]> (b, w2)
    [skip] d = Add(c, image)
    [pool] features = GlobalAveragePool(d)
}
"""
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

model = onnx.parser.parse_model(BLOCK)
for name in ("w1", "w2"):
    weight = np.random.default_rng(0).normal(size=(16, 16, 3, 3)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    onnx.save(model, Path(folder, "block.onnx"))
    explain = ["explain", "block.onnx", "-b", "SampleDynamic,OnnxRuntime", "--html", "page.html"]
    subprocess.run([sys.executable, "-m", "armnn", *explain], cwd=folder, check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
    page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}, offline=True)
    page.goto(Path(folder, "page.html").as_uri())
    page.locator("circle").nth(2).click()
    screenshot = page.screenshot()

Image.open(io.BytesIO(screenshot)).convert("RGB").quantize(128).save(PICTURE, optimize=True)
