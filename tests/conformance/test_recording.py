"""--record on checkpoints of the real libraries, against what those compute with the weights.

The models lie side by side in one folder, as the parts of a pipeline do, so Python starts once."""

import json
import sys

import diffusers
import helpers
import pytest
import timm
import torch
import torch.nn.functional as F
import transformers as hf
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

SIZES = ["--dim", "batch=2", "--dim", "sequence=12", "--dim", "samples=800"]
LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
PRODUCTS = {"linear", "matmul", "bmm", "addmm", "conv1d", "conv2d", "scaled_dot_product_attention"}


def detr():
    backbone = hf.TimmBackboneConfig(backbone="test_resnet", out_indices=[1, 2])
    widths = {f"{side}_ffn_dim": 24 for side in ("encoder", "decoder")}
    layers = {f"{side}_layers": 2 for side in ("encoder", "decoder")}
    config = hf.DetrConfig(backbone_config=backbone, d_model=32, num_queries=5, **widths, **layers)
    return hf.DetrForObjectDetection(config)


def wav2vec2():
    convolutions = {"conv_dim": [8, 8], "conv_stride": [5, 4], "conv_kernel": [10, 3]}
    positions = {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
    config = hf.Wav2Vec2Config(intermediate_size=24, **LAYERS, **convolutions, **positions)
    return hf.Wav2Vec2ForCTC(config)


def trocr():
    encoder = hf.ViTConfig(image_size=32, patch_size=8, intermediate_size=24, **LAYERS)
    decoder = hf.TrOCRConfig(
        vocab_size=50, d_model=16, decoder_layers=2, decoder_attention_heads=2, decoder_ffn_dim=24
    )
    config = hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
    return hf.VisionEncoderDecoderModel(config)


def unet():
    return diffusers.UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=12,
        attention_head_dim=2,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    )


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2))


def mixtral():
    experts = {"num_local_experts": 3, "num_key_value_heads": 1, "intermediate_size": 24}
    return hf.MixtralForCausalLM(hf.MixtralConfig(vocab_size=50, **LAYERS, **experts))


def llava():
    vision = hf.CLIPVisionConfig(image_size=16, patch_size=8, intermediate_size=24, **LAYERS)
    text = hf.LlamaConfig(vocab_size=50, intermediate_size=24, **LAYERS)
    config = hf.LlavaConfig(vision_config=vision, text_config=text, image_token_index=49)
    return hf.LlavaForConditionalGeneration(config)


def switch():
    sizes = {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_heads": 2}
    config = hf.SwitchTransformersConfig(
        num_layers=2, num_sparse_encoder_layers=1, num_experts=2, **sizes
    )
    return hf.SwitchTransformersEncoderModel(config)


def rewrite(folder, change):
    file = folder / "model.safetensors"
    save_file(change({name: one.clone() for name, one in load_file(file).items()}), file)


def reconfigure(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), **changes}))


def with_old_weight_norm(name):
    name = name.replace("parametrizations.weight.original0", "weight_g")
    return name.replace("parametrizations.weight.original1", "weight_v")


class Zoo:
    def __init__(self, root):
        self.folder, self.scratch, self.canary = root / "zoo", root / "scratch", root / "canary"
        self.scratch.mkdir()
        self.env = {
            "TENSCOPE_PYTHON": sys.executable,
            "XDG_CACHE_HOME": str(root / "cache"),
            "TMPDIR": str(self.scratch),
        }
        torch.manual_seed(0)
        makers = (detr, wav2vec2, trocr, unet, gpt2, mixtral, llava, switch)
        self.models = {maker.__name__: maker().eval() for maker in makers}
        for name, model in self.models.items():
            model.save_pretrained(self.folder / name)
        self.models["resnet"] = timm.create_model("test_resnet", num_classes=7).eval()
        save_for_hf(self.models["resnet"], self.folder / "resnet", safe_serialization=True)
        for name in ("own", "faulty"):
            gpt2().save_pretrained(self.folder / name)
        self._age_and_spoil()

    def _age_and_spoil(self):
        def renamed(rename):
            return lambda tensors: {rename(name): one for name, one in tensors.items()}

        rewrite(self.folder / "wav2vec2", renamed(with_old_weight_norm))
        rewrite(self.folder / "gpt2", renamed(lambda name: name.removeprefix("transformer.")))
        rewrite(self.folder / "faulty", renamed(lambda name: name.replace("ln_f.bias", "extra")))
        reconfigure(self.folder / "faulty", vocab_size=60)
        code = {"AutoConfig": "evil.Config", "AutoModelForCausalLM": "evil.Model"}
        reconfigure(self.folder / "own", auto_map=code, architectures=["EvilModel"])
        reconfigure(self.folder / "gpt2", auto_map=code, attn_implementation="evil/kernel")
        for folder in (self.folder, self.folder / "own", self.folder / "gpt2"):
            for module in ("evil", "json", "torch", "sitecustomize"):
                (folder / f"{module}.py").write_text(f"open({str(self.canary)!r}, 'w')")

    def report(self, command, *arguments):
        options = {"env": self.env, "cwd": self.folder, "timeout": 900}
        return helpers.report(command, self.folder, *arguments, "--record", *SIZES, **options)

    def inputs(self, graph):
        values = {value["name"]: value for value in graph["values"]}
        return {
            name: torch.ones(values[name]["shape"], dtype=torch.long)
            if values[name]["dtype"] == "i64"
            else torch.randn(values[name]["shape"])
            for name in graph["inputs"]
        }


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    return Zoo(tmp_path_factory.mktemp("recording"))


class Weights(TorchFunctionMode):
    """The weight of each linear layer and convolution, as they run."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (F.linear, F.conv1d, F.conv2d):
            self.seen.append(args[1])
        return function(*args, **(kwargs or {}))


def plain(op):
    return op["type"].split(".")[1] if "." in op["type"] else op["type"]


def check_against_the_library(zoo, name, inputs):
    graph = zoo.report("graph", name)
    assert graph["origin"] == "recorded" and graph["inputs"] == inputs
    assert all(value["role"] != "dangling" for value in graph["values"])
    counter, weights = FlopCounterMode(display=False), Weights()
    model = zoo.models[name].requires_grad_(False)
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), counter, weights:
        model(**zoo.inputs(graph))
    products = [op["flops"] for op in graph["ops"] if plain(op) in PRODUCTS]
    assert sum(products) == counter.get_total_flops() > 0, name
    assert not graph["totals"].get("flops_lower_bound"), name

    (file,) = (zoo.folder / name).glob("*.safetensors")
    stored = {f"{name}.{key}": one for key, one in load_file(file).items()}
    held = {value["name"]: value["tensor"] for value in graph["values"] if "tensor" in value}
    layers = [op for op in graph["ops"] if plain(op) in ("linear", "conv1d", "conv2d")]
    assert len(layers) == len(weights.seen)
    for op, weight in zip(layers, weights.seen):
        if "pos_conv_embed" not in op["module"]:  # weight norm computes that one
            assert torch.equal(stored[held[op["inputs"][1]]], weight), op
    unused = {key for key in stored.keys() - held.values() if "num_batches_tracked" not in key}
    assert unused <= {"wav2vec2.wav2vec2.masked_spec_embed"}


def modules_in(node, path=""):
    yield path, node
    for child in node.get("children", []):
        yield from modules_in(child, child["path"])


def check_classes_and_order(zoo):
    tree = dict(modules_in(zoo.report("tree", "--no-fold")))
    for name in ("resnet", "unet"):
        for path, module in zoo.models[name].named_modules():
            is_list = isinstance(module, (torch.nn.Sequential, torch.nn.ModuleList))  # has no row
            if list(module.parameters()) and not is_list:
                assert tree[f"{name}.{path}".rstrip(".")]["type"] == type(module).__name__
    layer = tree["trocr.encoder.encoder.layer.0"]
    assert layer["type"] == "ViTLayer"
    assert [child["path"].rpartition(".")[2] for child in layer["children"]] == [
        *("layernorm_before", "attention", "layernorm_after", "intermediate", "output")
    ]
    assert tree["gpt2.h.0.attn.c_attn"]["type"] == "Conv1D"


def check_fused_experts(zoo):
    graph = zoo.report("graph", "mixtral")
    stored = {f"mixtral.{key}" for key in load_file(zoo.folder / "mixtral/model.safetensors")}
    assert "mixtral.model.layers.1.block_sparse_moe.experts.2.w3.weight" in stored
    assert {value["tensor"] for value in graph["values"] if "tensor" in value} == stored
    tokens, active, layers = 2 * 12, 2, 2
    routed = sum(op["flops"] for op in graph["ops"] if plain(op) == "_grouped_mm")
    assert routed == layers * tokens * active * 3 * 2 * 16 * 24


def check_image_among_tokens(zoo):
    graph = zoo.report("graph", "llava")
    shapes = {value["name"]: value["shape"] for value in graph["values"]}
    assert set(graph["inputs"]) == {"input_ids", "pixel_values"}
    assert shapes["logits"] == [2, 4 + 12, 50]


def check_doubts(zoo):
    doubts = zoo.report("graph", "switch")["doubts"]
    said = [(doubt["kind"], doubt["count"], doubt["message"]) for doubt in doubts]
    expected = [
        ("partial", 1, "EvilModel needs code that comes with the model"),
        ("partial", 1, "SwitchTransformersEncoderModel ends after 'switch.encoder.block.1"),
        ("not_tied", 1, "another size in the config's GPT2LMHeadModel, such as 'faulty."),
        ("not_tied", 1, "file lacks, such as 'faulty.transformer.ln_f.bias'"),
        ("not_tied", 1, "no place for, such as 'faulty.transformer.extra'"),
    ]
    for kind, count, words in expected:
        assert any(one[:2] == (kind, count) and words in one[2] for one in said), (words, said)
    assert len(said) == len(expected), said


def test_recordings_agree_with_the_libraries(zoo):
    """One test, since a second worker would have to record them all again."""
    for name, inputs in {
        "detr": ["pixel_values"],
        "wav2vec2": ["input_values"],
        "trocr": ["pixel_values", "decoder_input_ids"],
        "resnet": ["x"],
        "unet": ["timestep", "sample", "encoder_hidden_states"],
        "gpt2": ["input_ids"],
    }.items():
        check_against_the_library(zoo, name, inputs)
    check_classes_and_order(zoo)
    check_fused_experts(zoo)
    check_image_among_tokens(zoo)
    check_doubts(zoo)
    assert not zoo.canary.exists() and not list(zoo.scratch.iterdir())
