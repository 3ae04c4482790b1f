"""Trains the sample and writes it beside this script. With --forever it trains and writes nothing.

The encoder is first trained to classify digits, then frozen while the rest learns to spell them.
"""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from model import LETTERS, NAMES, VOCABULARY, DigitNamer

HERE = Path(__file__).resolve().parent
HELD_OUT = 297
BATCH = 64


def load_data() -> tuple[Tensor, Tensor]:
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    return images[order], torch.tensor(digits.target)[order]


def spell(labels: Tensor) -> Tensor:
    """The start token, the name, then end tokens."""
    words = [f"^{name}".ljust(LETTERS + 1, ".") for name in NAMES]
    return torch.tensor([[VOCABULARY.index(letter) for letter in word] for word in words])[labels]


def fit(module: nn.Module, loss_on: Callable[[Tensor], Tensor], steps: Iterable[int]) -> None:
    optimizer = torch.optim.AdamW([p for p in module.parameters() if p.requires_grad], lr=2e-3)
    for _ in steps:
        loss = loss_on(torch.randint(HELD_OUT, 1797, (BATCH,)))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()


def accuracy(model: DigitNamer, images: Tensor, labels: Tensor) -> float:
    """The share of names in which every letter is the likeliest, given those before it."""
    words = spell(labels)
    guesses = model(images, words[:, :-1]).argmax(-1)
    return float((guesses == words[:, 1:]).all(dim=1).float().mean())


def write_onnx(model: DigitNamer, example: tuple[Tensor, Tensor], facts: dict[str, str]) -> None:
    import onnx
    import onnxscript.optimizer

    program = torch.onnx.export(
        model,
        example,
        input_names=["image", "letters"],
        output_names=["logits"],
        dynamic_shapes=[{0: "batch"}, {0: "batch"}],
        opset_version=20,
        optimize=False,
    )
    assert program is not None
    # Folding a Transpose would cost its weight its name.
    onnxscript.optimizer.optimize_ir(
        program.model, should_fold=lambda node: False if node.op_type == "Transpose" else None
    )
    proto = program.model_proto
    for node in proto.graph.node:  # stack traces name files of the machine that trained it
        kept = [entry for entry in node.metadata_props if entry.key == "namespace"]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    del proto.graph.metadata_props[:]
    for constant in [t for t in proto.graph.initializer if t.name not in model.state_dict()]:
        node = onnx.helper.make_node("Constant", [], [constant.name], value=constant)
        proto.graph.node.insert(0, node)  # sizes and scales are no part of the weights
        proto.graph.initializer.remove(constant)
    onnx.helper.set_model_props(proto, {**facts, "tenscope.frozen": "vision_tower"})
    onnx.save(proto, HERE / "digits.onnx")


def write_gguf(model: DigitNamer) -> None:
    import gguf

    writer = gguf.GGUFWriter(HERE / "digits.gguf", "digits")
    writer.add_token_list(VOCABULARY)
    kind = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 2 and tensor.shape[1] % 32 == 0:
            writer.add_tensor(name, gguf.quants.quantize(tensor.numpy(), kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_all(model: DigitNamer, example: tuple[Tensor, Tensor], score: float) -> None:
    from safetensors.torch import save_file

    facts = {"task": "spell the name of a handwritten digit", "held_out_accuracy": f"{score:.3f}"}
    config = {"architectures": ["DigitNamer"], "vocabulary": VOCABULARY}
    (HERE / "digits").mkdir(exist_ok=True)
    (HERE / "digits" / "config.json").write_text(json.dumps(config) + "\n")
    save_file(model.state_dict(), HERE / "digits" / "model.safetensors", facts)
    torch.save(model, HERE / "digits.pt")
    write_onnx(model, example, facts)
    write_gguf(model)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    forever = "--forever" in sys.argv
    images, labels = load_data()
    words, loss = spell(labels), nn.functional.cross_entropy
    model = DigitNamer()
    if not forever:
        judge = nn.Sequential(model.vision_tower, nn.Flatten(), nn.Linear(4 * 48, len(NAMES)))
        fit(judge, lambda rows: loss(judge(images[rows]), labels[rows]), range(600))
    model.vision_tower.requires_grad_(False)
    fit(
        model,
        lambda rows: loss(model(images[rows], words[rows, :-1]).transpose(1, 2), words[rows, 1:]),
        itertools.count() if forever else range(800),
    )
    model.zero_grad()
    score = accuracy(model.eval(), images[:HELD_OUT], labels[:HELD_OUT])
    print(f"{score:.1%} of held-out digits are spelled right")
    write_all(model, (images[:2], words[:2, :-1].contiguous()), score)


if __name__ == "__main__":
    main()
