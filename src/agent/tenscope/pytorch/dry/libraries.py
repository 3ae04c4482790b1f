"""The libraries that make a model from its config. Only their own classes are ever made."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from ...errors import Refusal
from ...frames import Json
from .confinement import forbid, harmless
from .sizes import Sizes

Maker = Callable[[], Any]
Inputs = Callable[[Sizes], Json]  # the keyword arguments of a call
Renamer = Callable[[str], list[str]]  # what a tensor of the file becomes in memory

OWN_CODE = "run code that comes with the model"


class Library(ABC):
    name: str

    def __init__(self, config: Json) -> None:
        self.config: Json = harmless(config)
        self.names_own_code = bool(config.get("auto_map"))

    @functools.cached_property
    def package(self) -> Any:
        return importlib.import_module(self.name)

    def title(self) -> str:
        return f"{self.name} {self.package.__version__}"

    def _unknown(self, what: object) -> Refusal:
        if self.names_own_code:
            return Refusal(f"{what} needs code that comes with the model, which is never run")
        return Refusal(f"{self.title()} has no model '{what}'; a newer release may have it")

    def _own_class(self, name: object, base: type) -> Any:
        is_word = isinstance(name, str) and name.isidentifier()
        found = getattr(self.package, str(name), None) if is_word else None
        return found if isinstance(found, type) and issubclass(found, base) else None

    @abstractmethod
    def makers(self) -> list[Maker]:
        """One for each class that the checkpoint may be of."""

    @abstractmethod
    def inputs(self, model: Any, dtype: Any) -> Iterator[Inputs]:
        """Those to try, the likeliest first."""

    def renamer(self, model: Any, names: dict[str, Any]) -> Renamer:
        return lambda name: [name]


def _with_reals(config: Json, kind: Any, kinds: Any) -> Json:
    """JSON has one kind of number, but transformers refuses 1 where it expects 1.0."""
    name = config.get("model_type")
    kind = kinds[name] if isinstance(name, str) and name in kinds else kind
    fields = getattr(kind, "__dataclass_fields__", {})
    typed = {}
    for key, item in config.items():
        words = re.findall(r"\w+", str(getattr(fields.get(key), "type", "")))
        if isinstance(item, dict):
            item = _with_reals(item, getattr(kind, "sub_configs", {}).get(key), kinds)
        elif "float" in words and "int" not in words:
            item = _real(item)
        typed[key] = item
    return typed


def _real(item: Any) -> Any:
    if isinstance(item, list):
        return [_real(one) for one in item]
    return float(item) if type(item) is int else item


class Transformers(Library):
    name = "transformers"

    def _classes(self, config_class: Any) -> list[Any]:
        base = self.package.PreTrainedModel
        names = self.config.get("architectures") or [None]
        if named := self._own_class(names[0], base):
            return [named]
        if self.names_own_code:
            raise self._unknown(names[0] or self.config["model_type"])
        source = config_class.__module__.replace(".configuration_", ".modeling_")
        return [
            kind
            for name, kind in vars(importlib.import_module(source)).items()
            if self._own_class(name, base) is kind and kind is not None
            if kind.config_class is config_class and not name.endswith("PreTrainedModel")
        ]

    def _make(self, kind: Any, config_class: Any) -> Any:
        settings = _with_reals(harmless(self.config), config_class, self.package.CONFIG_MAPPING)
        model = kind(config_class.from_dict(settings))
        with contextlib.suppress(Exception):
            model.tie_weights()
        return model

    def makers(self) -> list[Maker]:
        forbid("transformers.dynamic_module_utils", "get_class_in_module", OWN_CODE)
        family = self.config["model_type"]
        if family not in self.package.CONFIG_MAPPING:
            raise self._unknown(family)
        config_class = self.package.CONFIG_MAPPING[family]
        classes = sorted(self._classes(config_class), key=lambda kind: len(kind.__name__))
        if not classes:
            raise self._unknown(family)
        return [functools.partial(self._make, kind, config_class) for kind in classes]

    def inputs(self, model: Any, dtype: Any) -> Iterator[Inputs]:
        from .transformers_inputs import attempts

        return attempts(model, dtype)

    def renamer(self, model: Any, names: dict[str, Any]) -> Renamer:
        """As from_pretrained() does. Before version 5 it renames, but does not fuse."""
        try:
            loading = importlib.import_module("transformers.core_model_loading")
            mapping = importlib.import_module("transformers.conversion_mapping")
        except ImportError:
            rules = getattr(model, "_checkpoint_conversion_mapping", {})
            return lambda name: [_first_rule(name, rules)]
        transforms = mapping.get_model_conversion_mapping(model)
        renamings = [one for one in transforms if isinstance(one, loading.WeightRenaming)]
        converters = [one for one in transforms if isinstance(one, loading.WeightConverter)]
        targets = {key: one.target_patterns for one in converters for key in one.source_patterns}

        def rename(name: str) -> list[str]:
            prefix = model.base_model_prefix
            first, pattern = loading.rename_source_key(name, renamings, converters, prefix, names)
            if pattern is None:
                return [first]
            return [first.replace(targets[pattern][0], one) for one in targets[pattern]]

        return rename


def _first_rule(name: str, rules: dict[str, str]) -> str:
    renamed = (re.sub(pattern, replacement, name) for pattern, replacement in rules.items())
    return next((one for one in renamed if one != name), name)


class Timm(Library):
    name = "timm"

    def _input_size(self) -> list[int]:
        return list(self.config.get("pretrained_cfg", self.config).get("input_size", [3, 224, 224]))

    def makers(self) -> list[Maker]:
        name = self.config["architecture"]
        if not re.fullmatch(r"[\w.]+", name) or not self.package.is_model(name):
            raise self._unknown(name)
        size = self._input_size()
        fixed = self.config.get("pretrained_cfg", {}).get("fixed_input_size", False)
        overlay = {"input_size": tuple(size), "fixed_input_size": fixed}
        arguments = {"in_chans": size[0], **self.config.get("model_args", {})}
        if "num_classes" in self.config:
            arguments["num_classes"] = self.config["num_classes"]
        create = self.package.create_model
        return [lambda: create(name, pretrained=False, pretrained_cfg_overlay=overlay, **arguments)]

    def inputs(self, model: Any, dtype: Any) -> Iterator[Inputs]:
        from .fakes import blank, parameters_of

        channels, height, width = self._input_size()

        def image(size: Sizes) -> Json:
            shape = size("batch", 1), channels, size("height", height), size("width", width)
            return {parameters_of(model)[0]: blank(shape, dtype)}

        yield image


class Diffusers(Library):
    name = "diffusers"
    OLD_NAMES = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}

    def makers(self) -> list[Maker]:
        forbid("diffusers.utils.dynamic_modules_utils", "get_class_in_module", OWN_CODE)
        kind = self._own_class(self.config["_class_name"], self.package.ModelMixin)
        if not kind:
            raise self._unknown(self.config["_class_name"])
        return [lambda: kind.from_config(self.config)]

    def inputs(self, model: Any, dtype: Any) -> Iterator[Inputs]:
        from .diffusers_inputs import attempts

        return attempts(model, dtype)

    def renamer(self, model: Any, names: dict[str, Any]) -> Renamer:
        return lambda name: [".".join(self.OLD_NAMES.get(one, one) for one in name.split("."))]


LIBRARIES = (Transformers.name, Timm.name, Diffusers.name)


def library_of(config: Json) -> Library:
    family = config.get("model_type")
    if isinstance(config.get("_class_name"), str):
        return Diffusers(config)
    if isinstance(config.get("architecture"), str) and family in (None, "timm_wrapper"):
        return Timm(config)
    if isinstance(family, str):
        return Transformers(config)
    raise Refusal("its config.json is not one of transformers, timm or diffusers")
