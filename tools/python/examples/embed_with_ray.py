"""Embeds each line of a collection of text files with MiniLM and Ray Data, into Parquet files.

    python embed_with_ray.py minilm.lithe tokenizer.json TEXTS OUTPUT

Only this process reads and trusts the artifact. The workers receive the model in a pickle, so they
need the `lithe` package and nothing else: no shared directory, no key and no compiler.
"""

import sys
from typing import Any

import numpy as np
import ray
from tokenizers import CompiledTokenizer, Padding, Tokenizer

import lithe


class Embedder:
    def __init__(self, model: lithe.Model, tokenizer: CompiledTokenizer) -> None:
        self.model, self.tokenizer = model, tokenizer

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        encodings = self.tokenizer.encode_batch(batch["text"].tolist(), padding=Padding())
        ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self.model.run(feed)["last_hidden_state"]
        sums = tokens.sum(axis=1, where=mask[..., None] == 1)
        return batch | {"embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def main(artifact: str, tokenizer_file: str, texts: str, output: str) -> None:
    tokenizer = Tokenizer.from_file(tokenizer_file).compile()
    # One thread, because Ray starts a worker for each core.
    model = lithe.load(artifact, threads=1)
    lines = ray.data.read_text(texts)
    embedded = lines.map_batches(Embedder, fn_constructor_args=(model, tokenizer), batch_size=32)
    embedded.write_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
