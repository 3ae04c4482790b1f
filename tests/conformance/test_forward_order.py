"""Siblings in a safetensors file stand in the order in which PyTorch runs them."""

import functools
import itertools
import math

import forward_passes
import pytest
from helpers import report, tensors, write_header

EXACT = """
    LlamaForCausalLM Qwen3ForCausalLM Gemma2ForCausalLM Phi3ForCausalLM Olmo2ForCausalLM
    GPT2LMHeadModel GPTNeoXForCausalLM Qwen3MoeForCausalLM DeepseekV3ForCausalLM GptOssForCausalLM
    OPTForCausalLM BloomForCausalLM Glm4ForCausalLM GraniteMoeForCausalLM Mamba2ForCausalLM
    BertForMaskedLM RobertaForMaskedLM DistilBertForMaskedLM AlbertForMaskedLM ModernBertForMaskedLM
    T5ForConditionalGeneration BartForConditionalGeneration MBartForConditionalGeneration
    WhisperForConditionalGeneration TrOCRForCausalLM CLIPModel BlipForConditionalGeneration
    ViTForImageClassification SwinForImageClassification Dinov2ForImageClassification
    ResNetForImageClassification ConvNextForImageClassification
    resnet18 efficientnet_b0 convnext_atto vit_tiny_patch16_224 vgg11 mixer_s32_224 xception41
    UNet2DModel UNet2DConditionModel AutoencoderKL
"""

# Names do not tell all of their order.
ROUGH = """
    DetrForObjectDetection Wav2Vec2ForCTC SamModel SegformerForImageClassification
    MobileBertForMaskedLM RecurrentGemmaForCausalLM ProphetNetForCausalLM
    regnety_002 ghostnet_050 pvt_v2_b0 mobilenetv4_conv_small dla34 FluxTransformer2DModel
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model's parameters in the order of their use, and a file that has them by name."""

    @functools.cache
    def save(name):
        used = forward_passes.of(name)
        header, end = {}, 0
        for path in sorted(used):
            start, end = end, end + 2 * math.prod(used[path])
            header[path] = {"dtype": "F16", "shape": used[path], "data_offsets": [start, end]}
        file = write_header(tmp_path_factory.mktemp("order") / "m.safetensors", header)
        with open(file, "r+b") as sparse:
            sparse.truncate(file.stat().st_size + end)
        return used, file

    return save


def siblings(paths):
    """{module: its children}, in the order of their first tensors."""
    children = {}
    for path in paths:
        labels = path.split(".")[:-1]
        for depth, label in enumerate(labels):
            children.setdefault(tuple(labels[:depth]), {})[label] = None
    return {module: tuple(labels) for module, labels in children.items()}


def agreement(used, listed):
    """The share of pairs of named siblings that stand as they ran. Like layers count once."""
    shown = siblings(listed)
    kinds = {(ran, shown[module]) for module, ran in siblings(used).items() if not ran[0].isdigit()}
    pairs = [
        order.index(first) < order.index(second)
        for ran, order in kinds
        for first, second in itertools.combinations(ran, 2)
    ]
    return sum(pairs) / len(pairs)


@pytest.mark.parametrize("name", EXACT.split())
def test_siblings_stand_as_they_run(saved, name):
    used, file = saved(name)
    assert siblings(tensors(file)) == siblings(used)


def test_most_siblings_of_odd_models_do(saved):
    shares = {name: agreement(saved(name)[0], tensors(saved(name)[1])) for name in ROUGH.split()}
    assert min(shares.values()) > 0.6, shares
    assert sum(shares.values()) / len(shares) > 0.8, shares


MODALITIES = {
    "LlamaForCausalLM": "Language Model: model lm_head",
    "GPTNeoXForCausalLM": "Language Model: gpt_neox embed_out",
    "BertForMaskedLM": "text Encoders: bert; text Heads: cls",
    "RobertaForMaskedLM": "text Encoders: roberta; text Heads: lm_head",
    "T5ForConditionalGeneration": "text Embeddings: shared; text Encoders: encoder; "
    "text Decoders: decoder",
    "WhisperForConditionalGeneration": "audio Encoders: encoder; Language Model: model.decoder",
    "Wav2Vec2ForCTC": "audio Encoders: wav2vec2; audio Heads: lm_head",
    "ViTForImageClassification": "images Encoders: vit; images Heads: classifier",
    "resnet18": "images Encoders: conv1 bn1 layer1 layer2 layer3 layer4; images Heads: fc",
    "BlipForConditionalGeneration": "images Encoders: vision_model; Language Model: text_decoder",
    "CLIPModel": "images Encoders: vision_model; images Output Projections: visual_projection; "
    "text Encoders: text_model; text Output Projections: text_projection; Other: logit_scale",
    "DetrForObjectDetection": "images Encoders: backbone encoder; "
    "images Input Projections: input_projection; "
    "images Decoders: query_position_embeddings decoder; "
    "images Heads: bbox_predictor class_labels_classifier",
}


@pytest.mark.parametrize("name", MODALITIES)
def test_parts_land_in_their_modality(saved, name):
    def members(group):
        return " ".join(child.get("name") or child["path"] for child in group["children"])

    found = []
    for top in report("tree", saved(name)[1], "--modalities")["children"]:
        if top["name"] != "Modalities":
            found.append(f"{top['name']}: {members(top)}")
            continue
        for modality in top["children"]:
            for group in modality["children"]:
                found.append(f"{modality['name']} {group['name']}: {members(group)}")
    assert "; ".join(found) == MODALITIES[name]
