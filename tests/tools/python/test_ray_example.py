"""The Ray Data example, on a local cluster."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

import lithe
from bench import inputs
from bench.workloads import WORKLOADS, minilm_file


@pytest.mark.full
def test_embeddings_match_onnxruntime(repository, tmp_path):
    import pyarrow.parquet

    source = WORKLOADS["minilm"].source.fetch()
    tokenizer_file = minilm_file("tokenizer.json").fetch()
    lithe.compile(source, tmp_path / "minilm.lithe", target="host")
    lines = [f"{number}. {inputs.TEXT[: 4 + number % 70]}." for number in range(200)]
    (tmp_path / "texts").mkdir()
    for part in range(4):
        (tmp_path / "texts" / f"{part}.txt").write_text("\n".join(lines[part::4]))

    # Keeps Ray on the loopback interface, from reporting its use, and from asking cloud metadata
    # services where it is, which it does unless it finds this file in the home directory.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    local = {
        "HOME": str(tmp_path),
        "RAY_ADDRESS": "local",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    example = repository / "tools/python/examples/embed_with_ray.py"
    command = [sys.executable, example, "minilm.lithe", tokenizer_file, "texts", "output"]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | local)

    rows = pyarrow.parquet.read_table(tmp_path / "output").to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(lines)
    session = onnxruntime.InferenceSession(source)
    tokenizer = Tokenizer.from_file(tokenizer_file).compile()
    for row in rows:
        ids = np.array([tokenizer.encode(row["text"], padding=None).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feed)[0][0].mean(axis=0)
        np.testing.assert_allclose(row["embedding"], mean / np.linalg.norm(mean), atol=2e-5)
