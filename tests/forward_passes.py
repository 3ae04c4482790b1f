"""The order in which real models first use their parameters, seen on the meta device."""

import inspect

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

# A meta tensor has no values for a model to branch on.
ANSWERS = {"item": 1, "__bool__": False, "__int__": 1, "__index__": 1}
DEPTHS = [
    "num_hidden_layers",
    "num_layers",
    "num_decoder_layers",
    "encoder_layers",
    "decoder_layers",
]


class FirstUses(TorchFunctionMode):
    def __init__(self, model):
        super().__init__()
        self.names = {id(value): name for name, value in model.named_parameters()}
        self.used = {}

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function.__name__ in ANSWERS and arguments[0].is_meta:
            return ANSWERS[function.__name__]
        result = function(*arguments, **keywords or {})
        if isinstance(result, (torch.Tensor, tuple)) and not isinstance(result, torch.Size):
            for value in tree_leaves((arguments, keywords)):
                if id(value) in self.names:
                    self.used.setdefault(self.names[id(value)], list(value.shape))
        return result


def first_uses(model, *arguments, **keywords):
    """{name: shape}, in the order of use."""
    with torch.no_grad(), torch.device("meta"), FirstUses(model) as mode:
        model.eval()(*arguments, **keywords)
    return mode.used


def meta(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="meta")


def as_saved(model, used):
    """With the names that save_pretrained writes. Weights that it splits or joins keep theirs."""
    from transformers.core_model_loading import revert_weight_conversion

    parameters = dict(model.named_parameters())
    saved = {id(value): name for name, value in revert_weight_conversion(model, parameters).items()}
    return {saved.get(id(parameters[name]), name): shape for name, shape in used.items()}


def of_transformers(class_name):
    import transformers

    kind = getattr(transformers, class_name)
    config = kind.config_class()
    for section in [config, *(getattr(config, name, None) for name in config.sub_configs)]:
        for key in DEPTHS:
            depth = getattr(section, key, None)
            if isinstance(depth, int) and depth > 4 and not hasattr(section, "out_indices"):
                section.__dict__[section.attribute_map.get(key, key)] = 4
    with torch.device("meta"):
        model = kind(config).to(torch.bfloat16)
    size = getattr(getattr(config, "vision_config", config), "image_size", 224)
    size = size if isinstance(size, (list, tuple)) else (size or 224, size or 224)
    inputs = {
        "input_ids": meta(1, 16, dtype=torch.long),
        "pixel_values": meta(1, 3, *size[-2:], dtype=torch.bfloat16),
        "input_values": meta(1, 4000, dtype=torch.bfloat16),
        "input_features": meta(1, 80, 3000, dtype=torch.bfloat16),
        "decoder_input_ids": meta(1, 16, dtype=torch.long),
    }
    taken = inspect.signature(model.forward).parameters
    return as_saved(model, first_uses(model, **{k: v for k, v in inputs.items() if k in taken}))


def of_timm(name):
    import timm

    with torch.device("meta"):
        model = timm.create_model(name)
    return first_uses(model, meta(1, *model.pretrained_cfg["input_size"]))


def of_diffusers(class_name):
    import diffusers

    step = meta(1)
    options, inputs = {
        "UNet2DModel": ({}, {"sample": meta(1, 3, 32, 32), "timestep": step}),
        "UNet2DConditionModel": (
            {"layers_per_block": 1},
            {
                "sample": meta(1, 4, 32, 32),
                "timestep": step,
                "encoder_hidden_states": meta(1, 8, 1280),
            },
        ),
        "AutoencoderKL": (
            {
                "block_out_channels": (32, 64),
                "down_block_types": ["DownEncoderBlock2D"] * 2,
                "up_block_types": ["UpDecoderBlock2D"] * 2,
            },
            {"sample": meta(1, 3, 32, 32)},
        ),
        "FluxTransformer2DModel": (
            {"num_layers": 2, "num_single_layers": 2},
            {
                "hidden_states": meta(1, 16, 64),
                "encoder_hidden_states": meta(1, 8, 4096),
                "pooled_projections": meta(1, 768),
                "timestep": step,
                "img_ids": meta(16, 3),
                "txt_ids": meta(8, 3),
            },
        ),
    }[class_name]
    with torch.device("meta"):
        model = getattr(diffusers, class_name)(**options)
    return first_uses(model, **inputs)


def of(name):
    """Of a class of transformers or diffusers, or a model of timm."""
    if name[0].islower():
        return of_timm(name)
    is_diffusion = name.startswith(("UNet", "Autoencoder")) or name.endswith("2DModel")
    return of_diffusers(name) if is_diffusion else of_transformers(name)
