"""Published programs produce the same predictions when Lithe replaces `onnxruntime`."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from bench import inputs

pytestmark = pytest.mark.slow

MAGIKA = """
from magika import Magika
for result in Magika().identify_paths(arguments):
    predictions.append((result.output.label, result.score))
"""

RAPIDOCR = """
from rapidocr_onnxruntime import RapidOCR
reader = RapidOCR()
for path in arguments:
    predictions += [((text, box), float(score)) for box, text, score in reader(path)[0]]
"""

HARNESS = """
import json, sys
engine, program, *arguments = sys.argv[1:]
sys.modules["onnxruntime"] = __import__(engine)
predictions = []
exec(program)
assert ("onnxruntime_pybind11" in open("/proc/self/maps").read()) == (engine == "onnxruntime")
print(json.dumps(predictions))
"""


def compare_with_onnxruntime(program, files):
    """Runs the program on each engine. The program lists (prediction, score) pairs."""

    def run(engine):
        command = [sys.executable, "-c", HARNESS, engine, program, *files]
        return zip(*json.loads(subprocess.check_output(command)), strict=True)

    (predictions, scores), (expected_predictions, expected_scores) = (
        run("lithe"),
        run("onnxruntime"),
    )
    assert predictions == expected_predictions
    np.testing.assert_allclose(scores, expected_scores, atol=1e-4)
    return predictions


def test_magika(repository, build_dir, tmp_path):
    inputs.draw_text(100, 300).save(tmp_path / "picture", "png")
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.write(repository / "README.md", "README.md")
    sources = ["README.md", "pyproject.toml", "tools/test.sh", "tests/conftest.py"]
    files = [*(repository / name for name in sources), build_dir / "bin" / "lithe"]
    labels = compare_with_onnxruntime(MAGIKA, [*files, tmp_path / "picture", tmp_path / "archive"])
    assert {"python", "elf", "png"} <= set(labels)


def test_rapidocr(tmp_path):
    inputs.draw_text(200, 700).save(tmp_path / "page.png")
    inputs.draw_text(130, 450, skip=20).rotate(180).save(tmp_path / "upside-down.jpg")
    lines = compare_with_onnxruntime(
        RAPIDOCR, [tmp_path / "page.png", tmp_path / "upside-down.jpg"]
    )
    assert "quickbrownfox" in lines[0][0].replace(" ", "")
