"""Exports the workloads that are published only as PyTorch weights.

Run as `python export.py NAME OUT.onnx`, by an interpreter that has torch, timm, transformers and
onnxscript. It imports no other module of this package, so it has no further dependencies.
"""

import sys
from typing import Any

import timm
import torch
import transformers

RESNET18 = "hf-hub:timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf"
DISTILGPT2 = "distilbert/distilgpt2"
DISTILGPT2_REVISION = "2290a62682d06624634c1f46a6ad5be0f47f38aa"


def export_resnet18(path: str) -> None:
    torch.onnx.export(
        timm.create_model(RESNET18, pretrained=True).eval(),
        (torch.zeros(2, 3, 224, 224),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
        external_data=False,
    )


class CachedDecoder(torch.nn.Module):  # type: ignore[misc]
    """A causal language model whose key-value cache is passed and returned as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(
            input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
        )
        return result.logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))


def export_distilgpt2(path: str) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        DISTILGPT2, revision=DISTILGPT2_REVISION
    )
    config = model.config
    cache_names = [
        f"{layer}.{kind}" for layer in range(config.n_layer) for kind in ("key", "value")
    ]
    batch, tokens, cached = 2, 3, 5
    example = (
        torch.ones(batch, tokens, dtype=torch.int64),
        torch.ones(batch, cached + tokens, dtype=torch.int64),
        torch.arange(cached, cached + tokens).repeat(batch, 1),
        [
            torch.zeros(batch, config.n_head, cached, config.n_embd // config.n_head)
            for _ in cache_names
        ],
    )
    token_axes = {0: "batch", 1: "tokens"}
    torch.onnx.export(
        CachedDecoder(model).eval(),
        example,
        path,
        input_names=["input_ids", "attention_mask", "position_ids"]
        + [f"past_key_values.{name}" for name in cache_names],
        output_names=["logits"] + [f"present.{name}" for name in cache_names],
        dynamic_shapes=(
            token_axes,
            {0: "batch", 1: "total"},
            token_axes,
            [{0: "batch", 2: "past"}] * len(cache_names),
        ),
        external_data=False,
    )


class SingleOutput(torch.nn.Module):  # type: ignore[misc]
    """Wraps `model` to take positional `inputs` and return only `output`."""

    def __init__(self, model: Any, inputs: list[str], output: str) -> None:
        super().__init__()
        self.model, self.inputs, self.output = model, inputs, output

    def forward(self, *tensors: Any) -> Any:
        return self.model(**dict(zip(self.inputs, tensors, strict=True)))[self.output]


def export_traced(
    path: str, model: Any, output: str, examples: dict[str, tuple[Any, list[int]]]
) -> None:
    """Exports through TorchScript. `examples` maps each input to a tensor and its dynamic axes."""
    torch.onnx.export(
        SingleOutput(model, list(examples), output).eval(),
        tuple(example for example, _ in examples.values()),
        path,
        input_names=list(examples),
        output_names=[output],
        dynamic_axes={name: axes for name, (_, axes) in examples.items()},
        dynamo=False,
    )


def export_whisper(path: str) -> None:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-tiny", revision="169d4a4341b33bc18d8881c4b69c2e104e1cc0af", use_cache=False
    )
    names = ["input_features", "decoder_input_ids"]
    torch.onnx.export(
        SingleOutput(model, names, "logits").eval(),
        (torch.zeros(2, 80, 3000), torch.ones(2, 5, dtype=torch.int64)),
        path,
        input_names=names,
        dynamic_shapes=(({0: "batch"}, {0: "batch", 1: "tokens"}),),
        external_data=False,
    )


def export_dinov2(path: str) -> None:
    model = transformers.AutoModel.from_pretrained(
        "facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056"
    )
    examples = {"pixel_values": (torch.zeros(2, 3, 56, 70), [0, 2, 3])}
    export_traced(path, model, "last_hidden_state", examples)


def export_t5(path: str) -> None:
    model = transformers.T5ForConditionalGeneration.from_pretrained(
        "google-t5/t5-small", revision="df1b051c49625cf57a3d0d8d3863ed4d13564fe4", use_cache=False
    )
    lengths = {"input_ids": 7, "attention_mask": 7, "decoder_input_ids": 5}
    examples = {name: (torch.ones(2, n, dtype=torch.int64), [0, 1]) for name, n in lengths.items()}
    export_traced(path, model, "logits", examples)


if __name__ == "__main__":
    globals()[f"export_{sys.argv[1]}"](sys.argv[2])
