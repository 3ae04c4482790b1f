"""Inputs for a model of transformers, going by the names that its forward() takes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...frames import Json
from ..ops import tensors_in
from .fakes import Faking, blank, parameters_of
from .libraries import Inputs
from .sizes import Sizes

SEQUENCE = 128
TARGET = 32
IMAGE = 224
SAMPLES = 16_000
FRAMES = 100
CHOICES = 2
TEXT = ("text_config", "encoder")
VISION = ("vision_config", "vision_encoder_config", "encoder", "backbone_config")
AUDIO = ("audio_config", "encoder", "encoder_config")
DECODER = ("decoder", "text_config")
FEATURES = (
    *("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim"),
    *("feature_size", "input_feat_size", "input_dim"),
)
CONTEXT = ("max_position_embeddings", "max_target_positions", "n_positions", "context_length")

Maker = Callable[[Sizes], Json]


class InputMaker:
    def __init__(self, model: Any, dtype: Any) -> None:
        self.model = model
        self.dtype = dtype
        self.takes = set(parameters_of(model))

    def setting(self, sections: tuple[str, ...], *names: str) -> Any:
        """From the first of those sections that has it, or else from the config itself."""
        config = self.model.config
        for section in [*(getattr(config, one, None) for one in sections), config]:
            for name in names:
                if (found := getattr(section, name, None)) is not None:
                    return found
        return None

    # Text.

    def _ids(self, size: Sizes, name: str, usual: int, sections: tuple[str, ...]) -> Any:
        """An ordinary token throughout, and then the end mark, which some heads look for."""
        context = self.setting(sections, *CONTEXT)
        if isinstance(context, int) and 0 < context < usual + 2:  # positions may start at 2
            usual = 1 << max(context - 2, 1).bit_length() - 1
        shape = size("batch", 1), size(name, usual)
        special = [self.setting(sections, f"{one}_token_id") for one in ("pad", "eos", "image")]
        ids = torch.full(shape, next(one for one in range(4) if one not in special))
        end = special[1]
        if isinstance(end, int) and end != special[0] and name == "sequence":
            ids[:, -1] = end
        return ids

    def text(self, size: Sizes) -> Json:
        ids = self._ids(size, "sequence", SEQUENCE, TEXT)
        if type(self.model).__name__.endswith("ForMultipleChoice"):
            ids = ids[:, None].repeat(1, size("choices", CHOICES), 1)
        return {"input_ids": ids}

    def target(self, size: Sizes) -> Json:
        return {"decoder_input_ids": self._ids(size, "target", TARGET, DECODER)}

    # Images.

    def _picture(self, size: Sizes) -> tuple[int, int, int]:
        given = self.setting(VISION, "image_size", "img_size", "crop_size") or IMAGE
        height, width = given[-2:] if isinstance(given, (list, tuple)) else (given, given)
        channels = self.setting(VISION, "num_channels", "in_channels", "in_chans") or 3
        return channels, size("height", height), size("width", width)

    def measured(self, maker: Maker, size: Sizes) -> Json:
        pixels = maker(size)["pixel_values"]
        sizes = torch.tensor([pixels.shape[-2:]] * len(pixels))
        return {"pixel_values": pixels, "image_sizes": sizes}

    def image(self, size: Sizes) -> Json:
        return {"pixel_values": blank((size("batch", 1), *self._picture(size)), self.dtype)}

    def tiles(self, count: int, size: Sizes) -> Json:
        """They have values, since tiles of zeros are taken for padding."""
        shape = size("batch", 1), count, *self._picture(size)
        return {"pixel_values": torch.ones((), dtype=self.dtype).expand(shape)}

    def video(self, size: Sizes) -> Json:
        name = "pixel_values" if "pixel_values" in self.takes else "pixel_values_videos"
        frames = self.setting(VISION, "num_frames", "frames_per_clip")
        shape = size("batch", 1), size("frames", frames), *self._picture(size)
        return {name: blank(shape, self.dtype)}

    def patches(self, size: Sizes) -> Json:
        """Already cut up, with their grid beside them."""
        side = self.setting(VISION, "patch_size")
        merged = self.setting(VISION, "spatial_merge_size") or 1
        usual = 8 * merged * side
        rows, columns = size("height", usual) // side, size("width", usual) // side
        channels = self.setting(VISION, "in_channels", "in_chans", "num_channels") or 3
        values = channels * (self.setting(VISION, "temporal_patch_size") or 1) * side * side
        batch = size("batch", 1)
        return {
            "pixel_values": blank((batch * rows * columns, values), self.dtype),
            "image_grid_thw": torch.tensor([[1, rows, columns]] * batch),
        }

    def images(self) -> list[Maker]:
        is_video = self.setting(VISION, "num_frames", "frames_per_clip")
        if "pixel_values" not in self.takes:
            return [self.video] if is_video and "pixel_values_videos" in self.takes else []
        if "image_grid_thw" in self.takes:
            return [self.patches]
        if is_video:
            return [self.video, self.image]
        if "image_sizes" not in self.takes:
            return [self.image, functools.partial(self.tiles, 1)]
        tiled: list[Maker] = [functools.partial(self.tiles, count) for count in (1, 2, 3, 5)]
        return [self.image, *(functools.partial(self.measured, m) for m in [self.image, *tiled])]

    # Sound, and other series.

    def waveform(self, size: Sizes) -> Json:
        return {"input_values": blank((size("batch", 1), size("samples", SAMPLES)), self.dtype)}

    def channels(self, size: Sizes) -> Json:
        channels = self.setting(AUDIO, "audio_channels") or 1
        shape = size("batch", 1), channels, size("samples", SAMPLES)
        return {"input_values": blank(shape, self.dtype)}

    def spectrogram(self, name: str, order: str, size: Sizes) -> Json:
        """`order` spells its axes: batch, one, frames, features."""
        positions = self.setting(AUDIO, "max_source_positions") if order == "bef" else None
        fixed = self.setting(AUDIO, "max_length") if name == "input_values" else None
        sizes = {
            "b": size("batch", 1),
            "1": 1,
            "f": size("frames", 2 * positions if positions else fixed or FRAMES),
            "e": self.setting(AUDIO, *FEATURES),
        }
        return {name: blank([sizes[axis] for axis in order], self.dtype)}

    def sounds(self) -> list[Maker]:
        has_features = self.setting(AUDIO, *FEATURES)
        if "input_features" in self.takes and has_features:
            orders = ("bef", "bfe", "b1fe")
            return [functools.partial(self.spectrogram, "input_features", one) for one in orders]
        if "input_values" not in self.takes:
            return []
        if self.setting(AUDIO, "time_stride"):
            return [functools.partial(self.spectrogram, "input_values", "bfe")]
        return [self.waveform, self.channels]

    def series(self, size: Sizes) -> Json:
        steps = size("sequence", self.setting((), "context_length") or SEQUENCE)
        shape = size("batch", 1), steps, self.setting((), "num_input_channels") or 1
        return {"past_values": blank(shape, self.dtype)}

    # All together.

    def _make_room(self, inputs: Json, medium: str, data: str) -> None:
        """A language model wants as many marks among its tokens as the medium gives features."""
        mark = self.setting((), f"{medium}_token_id", f"{medium}_token_index")
        encode = getattr(self.model, f"get_{medium}_features", None)
        encode = encode or getattr(self.model.base_model, f"get_{medium}_features", None)
        if mark is None or not encode or data not in inputs or "input_ids" not in inputs:
            return
        given = {key: one for key, one in inputs.items() if key == data or medium in key}
        with torch.no_grad(), Faking():
            features = encode(**given)
        features = getattr(features, "pooler_output", features)
        ids = inputs["input_ids"]
        rows = sum(one.numel() // one.shape[-1] for one in tensors_in(features))
        ids = torch.cat([torch.full((len(ids), rows // len(ids)), mark), ids], 1)
        inputs["input_ids"] = ids
        for name in self.takes & {"mm_token_type_ids", "token_type_ids"}:
            inputs[name] = (ids == mark).long()

    def together(self, makers: tuple[Maker, ...], masked: bool, size: Sizes) -> Json:
        inputs: Json = {}
        for maker in makers:
            inputs.update(maker(size))
        self._make_room(inputs, "image", "pixel_values")
        self._make_room(inputs, "audio", "input_features")
        if masked:
            inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        if "use_cache" in self.takes:
            inputs["use_cache"] = False
        return inputs


def attempts(model: Any, dtype: Any) -> Iterator[Inputs]:
    """With every medium that it takes, and then with fewer."""
    maker = InputMaker(model, dtype)
    always: list[Maker] = []
    if "input_ids" in maker.takes:
        always.append(maker.text)
    if "decoder_input_ids" in maker.takes:
        always.append(maker.target)
    if "past_values" in maker.takes:
        always.append(maker.series)
    media = [one for one in (maker.images(), maker.sounds()) if one]
    can_mask = {"input_ids", "attention_mask"} <= maker.takes
    fewest = 0 if "input_ids" in maker.takes else min(len(media), 1)
    for count in range(len(media), fewest - 1, -1):
        for some in itertools.combinations(media, count):
            for masked in (False, True) if can_mask else (False,):
                for choice in itertools.product(*some):
                    if choice or always:
                        yield functools.partial(maker.together, (*choice, *always), masked)
