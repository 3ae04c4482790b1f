"""`architecture.convolutions` against the modules of PyTorch, Keras and Flax."""

import json
import math
import os
import struct
import subprocess
import sys

import pytest
import timm
import torch
import torchvision
import transformers
from helpers import output, report, run

CONVOLUTIONS = torch.nn.modules.conv._ConvNd
PICTURE = (2, 3, 224, 224)


def save_without_values(model, path):
    """A sparse file, whose keys are sorted as safetensors sorts them."""
    header, end = {}, 0
    for name, tensor in sorted(model.state_dict().items()):
        size = 4 * math.prod(tensor.shape)
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    return path


def described(path):
    return report("info", path)["architecture"]["convolutions"]


def outputs_of(model, shape, *arguments):
    """What each module returned, in the order in which they did."""
    results = {}
    for module in model.modules():
        module.register_forward_hook(lambda own, _, result: results.update({own: result}))
    model.eval()(torch.zeros(shape, device="meta"), *arguments)
    return results


def kernels_of(modules):
    """Each size, with the groupings that it may be said to have."""
    found = set()
    for conv in modules:
        if not isinstance(conv, CONVOLUTIONS):
            continue
        if conv.groups > 1:
            grouping = "depthwise" if conv.groups == conv.in_channels else "grouped"
            found.add((conv.kernel_size, grouping))
        if conv.groups == 1 or conv.groups < conv.in_channels:
            found.add((conv.kernel_size, None))
    return found


def assert_true(found, model, shape=PICTURE, *arguments):
    """Whatever is said is right."""
    results = outputs_of(model, shape, *arguments)
    convs = [one for one in model.modules() if isinstance(one, CONVOLUTIONS)]
    convs = [one for one in convs if len(one.kernel_size) == found["dimensions"]]
    assert found["count"] == len(convs)
    assert {(tuple(k["size"]), k["grouping"]) for k in found["kernels"]} <= kernels_of(convs)
    has_statistics = any(name.endswith("running_var") for name in model.state_dict())
    assert found["batch_norm"] == has_statistics
    if found["stem"]:
        stem = model.get_submodule(found["stem"]["path"])
        first = next(one for one in results if one in convs)
        assert found["stem"]["size"] == list(stem.kernel_size)
        assert found["stem"]["inputs"] == stem.in_channels == first.in_channels
        assert found["stem"]["outputs"] == stem.out_channels
    if found["head"]:
        logits = getattr(results[model], "logits", results[model])
        assert found["head"]["outputs"] == logits.shape[1]
    for stage in found["stages"]:
        own = model.get_submodule(stage["path"])
        kernels = {(tuple(k["size"]), k["grouping"]) for k in stage["kernels"]}
        assert kernels <= kernels_of(own.modules())
        blocks = [one for one in own.children() if one in results]
        if stage["width"]:
            shapes = [results[one].shape for one in blocks]
            widths = {size for one in shapes for size in (one[1], one[-1])}
            assert {stage["first_width"], stage["width"]} <= widths


def made(name):
    library, _, name = name.partition("/")
    with torch.device("meta"):
        if library == "timm":
            return timm.create_model(name)
        if library == "torchvision":
            return torchvision.models.get_model(name)
        kind = getattr(transformers, name)
        return kind(kind.config_class())


CHAINS = """timm/resnet18 timm/resnet50d timm/resnext50_32x4d timm/seresnet50 timm/mobilenetv2_100
timm/mobilenetv3_large_100 timm/mobilenetv4_conv_small timm/efficientnet_b0 timm/regnety_016
timm/tf_efficientnetv2_s timm/convnext_tiny timm/convnextv2_atto timm/repvgg_a0 timm/resnetv2_50
torchvision/efficientnet_b0 torchvision/mnasnet1_0 transformers/ResNetForImageClassification"""
# These concatenate channels, or attend with convolutions.
BRANCHED = """timm/densenet121 timm/ghostnet_100 timm/mobilevit_s timm/coatnet_0_rw_224
timm/cspdarknet53 torchvision/shufflenet_v2_x1_0"""
OTHERS = """timm/vgg11_bn timm/inception_v3 timm/dla34 timm/lowformer_e1 torchvision/alexnet
torchvision/mobilenet_v2
torchvision/squeezenet1_0 transformers/MobileNetV2ForImageClassification"""


@pytest.mark.parametrize("name", (CHAINS + " " + BRANCHED + " " + OTHERS).split())
def test_networks(name, tmp_path):
    model = made(name)
    found = described(save_without_values(model, tmp_path / "model.safetensors"))
    assert_true(found, model)
    assert found["stem"] and found["head"]
    if name in OTHERS.split():
        return
    assert len(found["stages"]) >= 3
    for stage in found["stages"]:
        blocks = list(model.get_submodule(stage["path"]).children())
        assert stage["blocks"] == len(blocks)
        if name in BRANCHED.split():
            assert stage["width"] is None
            continue
        assert stage["width"] == outputs_of(model, PICTURE)[blocks[-1]].shape[1]
        kinds = {type(one).__name__ for block in blocks for one in block.modules()}
        assert stage["squeeze_excite"] == bool(
            kinds & {"SEModule", "SqueezeExcite", "SqueezeExcitation"}
        )


def test_lines(tmp_path):
    path = save_without_values(made("timm/resnext50_32x4d"), tmp_path / "model.safetensors")
    text = output("info", path)
    assert text.startswith(
        "53 convolutions · 16 blocks in 4 stages · width 256 to 2,048 · 1,000 outputs\n"
    )
    assert (
        """Convolutions
  stem        3 → 64 · 7×7  conv1
  layer1      3 blocks · width 256 · 1×1, 3×3 grouped
  layer2      4 blocks · width 512 · 1×1, 3×3 grouped
  layer3      6 blocks · width 1,024 · 1×1, 3×3 grouped
  layer4      3 blocks · width 2,048 · 1×1, 3×3 grouped
  norms       BatchNorm
  head        2,048 → 1,000  fc
"""
        in text
    )


def test_deep_stages_are_named_from_the_module_that_has_them(tmp_path):
    with torch.device("meta"):
        model = transformers.ResNetForImageClassification(transformers.ResNetConfig())
    text = output("info", save_without_values(model, tmp_path / "model.safetensors"))
    assert "\nConvolutions  resnet.encoder.stages\n" in text
    assert f"\n  2.layers    {len(model.resnet.encoder.stages[2].layers)} blocks · " in text


def test_stages_with_transformers_inside_are_not_layers(tmp_path):
    path = save_without_values(made("timm/mobilevit_s"), tmp_path / "model.safetensors")
    found = report("info", path)["architecture"]
    assert found["layers"] is None
    attends = [stage["attention"] for stage in found["convolutions"]["stages"]]
    assert attends == [False, False, True, True, True]


@pytest.mark.parametrize(
    "name", ["timm/vit_tiny_patch16_224", "timm/mixer_b16_224", "transformers/WhisperModel"]
)
def test_a_stem_makes_no_convolutional_network(name, tmp_path):
    assert described(save_without_values(made(name), tmp_path / "model.safetensors")) is None


def test_video(tmp_path):
    model = made("torchvision/r3d_18")
    found = described(save_without_values(model, tmp_path / "model.safetensors"))
    assert found["dimensions"] == 3
    assert_true(found, model, (1, 3, 8, 64, 64))


def test_a_transposed_convolution_is_no_stem(tmp_path):
    sizes = [(100, 64), (64, 32), (32, 3)]
    model = torch.nn.Sequential(*(torch.nn.ConvTranspose2d(*pair, 4) for pair in sizes))
    found = described(save_without_values(model, tmp_path / "model.safetensors"))
    assert (found["count"], found["stem"], found["head"]) == (3, None, None)


def test_a_detector_has_no_one_head(tmp_path):
    with torch.device("meta"):
        model = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None)
    assert described(save_without_values(model, tmp_path / "model.safetensors"))["head"] is None


def test_kernels_in_another_layout_are_not_described(tmp_path):
    model = made("timm/resnet18")
    for conv in model.modules():
        if isinstance(conv, CONVOLUTIONS):  # as MLX stores them
            conv.weight = torch.nn.Parameter(conv.weight.permute(0, 2, 3, 1))
    assert described(save_without_values(model, tmp_path / "model.safetensors")) is None


def test_one_shard_is_not_described(tmp_path):
    path = tmp_path / "model-00001-of-00001.safetensors"
    assert described(save_without_values(made("timm/resnet18"), path))
    path = path.rename(tmp_path / "model-00001-of-00002.safetensors")
    result = run("info", "--json", path, status=None)
    assert json.loads(result.stdout)["architecture"]["convolutions"] is None


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx(dynamo, tmp_path):
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=7, zero_init_last=False).eval()
    path = tmp_path / "model.onnx"
    torch.onnx.export(model, (torch.zeros(1, 3, 32, 32),), path, dynamo=dynamo)
    found = described(path)
    assert found["count"] == sum(isinstance(one, CONVOLUTIONS) for one in model.modules())
    assert (found["stem"]["inputs"], found["stem"]["outputs"]) == (3, model.conv1[0].out_channels)
    assert (found["head"]["inputs"], found["head"]["outputs"]) == (model.fc.in_features, 7)


def run_apart(script, folder):
    """Keras and JAX are kept out of the process that the other tests share."""
    variables = {"KERAS_BACKEND": "torch", "KERAS_HOME": str(folder / ".home")}
    subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=os.environ | variables, check=True
    )


KERAS = """
import keras
layers = keras.layers
model = keras.Sequential(
    [
        keras.Input((32, 32, 1)),
        layers.Conv2D(8, 5),
        layers.BatchNormalization(),
        layers.DepthwiseConv2D(3, depth_multiplier=2),
        layers.SeparableConv2D(24, 7),
        layers.GlobalAveragePooling2D(),
        layers.Dense(10),
    ]
)
model.save("model.keras")
"""


def test_keras(tmp_path):
    run_apart(KERAS, tmp_path)
    found = described(tmp_path / "model.keras")
    assert [found["stem"][key] for key in ("size", "inputs", "outputs")] == [[5, 5], 1, 8]
    assert [(k["size"][0], k["grouping"]) for k in found["kernels"]] == [
        (1, None),
        (3, "depthwise"),
        (5, None),
        (7, "depthwise"),
    ]
    assert (found["head"]["inputs"], found["head"]["outputs"]) == (24, 10)
    assert (found["most_channels"], found["batch_norm"], found["other_norm"]) == (24, True, False)


FLAX = """
import pathlib, jax, numpy as np
from flax import linen, serialization

class Block(linen.Module):
    width: int

    @linen.compact
    def __call__(self, x):
        y = linen.BatchNorm(True)(linen.Conv(self.width, (3, 3))(x))
        y = linen.Conv(self.width, (3, 3), feature_group_count=self.width)(y)
        return y + linen.BatchNorm(True, name="norm_proj")(linen.Conv(self.width, (1, 1))(x))

class Network(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.Conv(8, (7, 7), name="conv_init")(x)
        for width in (12, 12, 20):
            x = Block(width)(x)
        return linen.Dense(10)(x.mean((1, 2)))

shapes = jax.eval_shape(Network().init, jax.random.key(0), np.zeros((1, 8, 8, 3)))
variables = jax.tree.map(lambda one: np.zeros(one.shape, one.dtype), shapes)
pathlib.Path("model.msgpack").write_bytes(serialization.to_bytes(variables))
"""


def test_flax(tmp_path):
    run_apart(FLAX, tmp_path)
    found = described(tmp_path / "model.msgpack")
    assert [found["stem"][key] for key in ("size", "inputs", "outputs")] == [[7, 7], 3, 8]
    (stage,) = found["stages"]
    assert (stage["blocks"], stage["first_width"], stage["width"]) == (3, 12, 20)
    assert {"size": [3, 3], "grouping": "depthwise"} in stage["kernels"]
    assert (found["head"]["inputs"], found["head"]["outputs"]) == (20, 10)
    assert (found["batch_norm"], found["other_norm"]) == (True, False)
