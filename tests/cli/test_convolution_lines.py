"""A convolutional network that is written from its sizes, so it needs no PyTorch."""

import pytest
from helpers import output, report, write_arrays

WIDTHS = [(16, 32), (32, 32), (32, 64), (64, 64)]


def bottlenecks(inputs_of_group, stages="layer"):
    shapes = {"conv1.weight": (16, 3, 7, 7), "bn1.running_var": (16,)}
    for index, (inputs, outputs) in enumerate(WIDTHS):
        block = f"{stages}{index // 2 + 1}.{index % 2}"
        shapes[f"{block}.conv1.weight"] = (24, inputs, 1, 1)
        shapes[f"{block}.conv2.weight"] = (24, inputs_of_group, 3, 3)
        shapes[f"{block}.se.fc1.weight"] = (4, 24, 1, 1)
        shapes[f"{block}.se.fc2.weight"] = (24, 4, 1, 1)
        shapes[f"{block}.conv3.weight"] = (outputs, 24, 1, 1)
    return shapes | {"fc.weight": (10, 64)}


@pytest.mark.parametrize("inputs, kind", [(24, ""), (6, " grouped"), (1, " depthwise")])
def test_stem_stages_and_head(tmp_path, inputs, kind):
    path = write_arrays(tmp_path / "model.safetensors", bottlenecks(inputs))
    text = output("info", path)
    assert text.startswith("21 convolutions · 4 blocks in 2 stages · width 32 to 64 · 10 outputs\n")
    assert (
        f"""Convolutions
  stem        3 → 16 · 7×7  conv1
  layer1      2 blocks · width 32 · 1×1, 3×3{kind} · squeeze-excite
  layer2      2 blocks · width 64 · 1×1, 3×3{kind} · squeeze-excite
  norms       BatchNorm
  head        64 → 10  fc
"""
        in text
    )
    found = report("info", path)["architecture"]["convolutions"]
    assert [(stage["blocks"], stage["width"]) for stage in found["stages"]] == [(2, 32), (2, 64)]
    assert found["head"] == {"path": "fc", "size": [], "inputs": 64, "outputs": 10}


def test_widths_that_do_not_chain_are_unknown(tmp_path):
    shapes = bottlenecks(24, "features.stage") | {"features.stage2.0.conv1.weight": (24, 48, 1, 1)}
    path = write_arrays(tmp_path / "model.safetensors", shapes)
    found = report("info", path)["architecture"]["convolutions"]
    assert [stage["width"] for stage in found["stages"]] == [None, None]
    assert "\n  stage2      2 blocks · 1×1, 3×3 · squeeze-excite\n" in output("info", path)
