"""`plan` against the memory that transformers, PEFT, bitsandbytes, FSDP and llama.cpp really take.

With -s each comparison prints its error, which is where docs/models/memory.md has its figures
from."""

import functools
import json
import re
import subprocess
import weakref

import bitsandbytes
import peft
import pytest
import torch
import transformers
from converted import DECODERS, convert, llama_tool
from helpers import report
from torch.utils._python_dispatch import TorchDispatchMode
from watched_torch import Job, Program

BATCH, CONTEXT = 2, 48
SIZES = ["--batch", BATCH, "--context", CONTEXT]
F32, BF16 = torch.float32, torch.bfloat16

SMALL = {**DECODERS["llama"], "intermediate_size": 176}
PAIR = {"vocab_size": 320, "d_model": 64, "encoder_layers": 2, "decoder_layers": 3}
PAIR |= {f"{half}_attention_heads": 4 for half in ("encoder", "decoder")}
PAIR |= {f"{half}_ffn_dim": 256 for half in ("encoder", "decoder")}
PAIR |= {"dropout": 0.0, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
STILL = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
MAMBA = {"mamba_d_state": 16, "mamba_n_heads": 8, "mamba_d_head": 16, "mamba_chunk_size": 16}

CONFIGS = {
    **{family: {**config, "intermediate_size": 176} for family, config in DECODERS.items()},
    "mistral": {**DECODERS["mistral"], "sliding_window": 16},
    "gpt2": {**DECODERS["gpt2"], "attn_pdrop": 0.0, "resid_pdrop": 0.0, "embd_pdrop": 0.0},
    "bert": {**DECODERS["gpt_neox"], "intermediate_size": 256, **STILL},
    "vit": {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2}
    | {"num_attention_heads": 4, "image_size": 32, "patch_size": 4},
    "bart": {**PAIR, "decoder_start_token_id": 1},
    "whisper": {**PAIR, "decoder_start_token_id": 1, "max_source_positions": 40},
    "t5": {"vocab_size": 320, "d_model": 64, "d_ff": 256, "d_kv": 16, "num_heads": 4}
    | {"num_layers": 2, "dropout_rate": 0.0, "decoder_start_token_id": 0},
    "qwen3_next": {**DECODERS["qwen3_moe"], "num_hidden_layers": 4}
    | {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 16}
    | {"linear_value_head_dim": 24, "shared_expert_intermediate_size": 32},
    "bamba": {**SMALL, **MAMBA, "num_hidden_layers": 3, "attn_layer_indices": [1]},
    "mamba": {"vocab_size": 320, "hidden_size": 64, "num_hidden_layers": 2},
}
CLASSES = {
    "bert": "MaskedLM",
    "vit": "ImageClassification",
    "bart": "Seq2SeqLM",
    "t5": "Seq2SeqLM",
    "whisper": "SpeechSeq2Seq",
}
ROUTED = ["mixtral", "qwen3_moe", "deepseek_v3", "gpt_oss"]
HYBRIDS = ["qwen3_next", "bamba", "mamba"]
WITH_GRAPH = [family for family in CONFIGS if family not in HYBRIDS]
WITH_CACHE = [family for family in CONFIGS if family not in ("bert", "vit")]


class Flash(torch.autograd.Function):
    """Keeps what FlashAttention keeps, and computes nothing. PyTorch's fused kernel for the CPU
    takes no soft cap, sink, learned bias or values of another size."""

    @staticmethod
    def forward(context, query, key, value, bias):
        batch, heads, length, _ = query.shape
        result = value.new_zeros(batch, length, heads, value.shape[-1])
        context.save_for_backward(
            query, key, value, bias, result, torch.zeros(batch, heads, length)
        )
        return result


def flash(module, query, key, value, *_, position_bias=None, **__):
    is_learned = position_bias is not None and position_bias.requires_grad
    return Flash.apply(query, key, value, position_bias if is_learned else None), None


transformers.AttentionInterface.register("stand_in", flash)
NEED_STAND_IN = {"gemma2", "gemma3_text", "mistral", "gpt_oss", "deepseek_v3", "t5"}


def build(family, dtype=F32, attention=None, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **{**CONFIGS[family], **changes})
    kind = getattr(transformers, f"AutoModelFor{CLASSES.get(family, 'CausalLM')}")
    return kind.from_config(config, dtype=dtype, attn_implementation=attention)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(family, dtype=F32, **changes):
        folder = tmp_path_factory.mktemp(family)
        build(family, dtype, **changes).save_pretrained(folder)
        return folder

    return save


def inputs_of(family, dtype, labelled):
    ids = torch.randint(3, 300, (BATCH, CONTEXT))
    inputs = {"input_ids": ids}
    if family == "whisper":
        inputs = {"input_features": torch.randn(BATCH, 80, 80, dtype=dtype)}
    if family == "vit":
        pixels = torch.randn(BATCH, 3, 32, 32, dtype=dtype)
        return {"pixel_values": pixels, "labels": torch.zeros(BATCH, dtype=torch.long)}
    if family in ("bart", "t5", "whisper"):
        inputs["decoder_input_ids"] = ids.clone()
    if family != "bert":
        inputs["use_cache"] = not labelled
    return {**inputs, "labels": ids} if labelled else inputs


def planned(source, *flags, capacity="cuda:0=1TiB"):
    plan = report("plan", source, *flags, "--capacity", capacity)
    return plan["devices"][0]


def compare(request, ours, real, tolerance):
    error = ours / real - 1
    print(f"\n{request.node.name}: {ours:,} against {real:,}, {error:+.2%}")
    assert abs(error) <= tolerance, (ours, real)


def tensors_in(thing, seen):
    if id(thing) in seen:
        return
    seen[id(thing)] = thing
    if isinstance(thing, torch.Tensor):
        yield thing
    elif isinstance(thing, (list, tuple, dict)):
        for item in thing.values() if isinstance(thing, dict) else thing:
            yield from tensors_in(item, seen)
    elif type(thing).__module__.startswith("transformers") and hasattr(thing, "__dict__"):
        yield from tensors_in(vars(thing), seen)


def bytes_in(thing):
    """Without counters, which have no axis."""
    return sum(tensor.nbytes for tensor in tensors_in(thing, {}) if tensor.dim())


@pytest.mark.parametrize("dtype", [F32, BF16], ids=["f32", "bf16"])
@pytest.mark.parametrize("family", WITH_CACHE)
def test_the_cache_is_that_of_transformers(request, saved, family, dtype):
    with torch.no_grad():
        outputs = build(family, dtype).eval()(**inputs_of(family, dtype, labelled=False))
    cache = outputs.get("past_key_values", outputs.get("cache_params"))
    compare(request, planned(saved(family, dtype), *SIZES)["cache"], bytes_in(cache), 0.03)


@pytest.mark.parametrize("flags", [["--context", 5], ["--dim", "target=5"]])
def test_each_half_of_a_pair_has_its_own_length(saved, flags):
    source, target = (torch.ones(1, length, dtype=torch.long) for length in (40, 5))
    with torch.no_grad():
        cache = build("t5").eval()(source, decoder_input_ids=target).past_key_values
    device = planned(saved("t5"), "--batch", 1, "--dim", "sequence=40", *flags)
    assert device["cache"] == bytes_in(cache)


def adapted(model):
    return peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules="all-linear"))


def kept_by_autograd(model, inputs, autocast=False):
    """The storage of every tensor that is saved for the backward pass, but for the model's own."""
    own = {
        tensor.untyped_storage().data_ptr() for tensor in (*model.parameters(), *model.buffers())
    }
    kept = {}

    def pack(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    hooks = torch.autograd.graph.saved_tensors_hooks(pack, lambda _: None)  # no backward pass
    with hooks, torch.autocast("cpu", enabled=autocast):
        model.train()(**inputs)
    return sum(storage.nbytes() for place, storage in kept.items() if place not in own)


WAYS = {
    "f32": (F32, []),
    "bf16": (BF16, []),
    "f32-checkpointing": (F32, ["--checkpointing"]),
    "bf16-checkpointing": (BF16, ["--checkpointing"]),
    "mixed": (F32, ["--mixed"]),
    "lora": (BF16, ["--lora", 8]),
    "lora-checkpointing": (BF16, ["--lora", 8, "--checkpointing"]),
    "lora-mixed": (BF16, ["--lora", 8, "--mixed"]),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("family", WITH_GRAPH)
def test_activations_are_what_autograd_keeps(request, saved, family, way):
    dtype, flags = WAYS[way]
    model = build(family, dtype, "stand_in" if family in NEED_STAND_IN else "sdpa")
    if "--checkpointing" in flags:
        model.activation_checkpointing_enable()
    if "--lora" in flags:
        model = adapted(model)
    real = kept_by_autograd(model, inputs_of(family, dtype, labelled=True), "--mixed" in flags)
    device = planned(saved(family, dtype), *SIZES, "--train", "adamw", *flags)
    compare(request, device["activations"], real, 0.2)
    assert not device["lower_bound"]


DROPPING = {
    "gpt2": {"resid_pdrop": 0.1, "embd_pdrop": 0.1},
    "bert": {"hidden_dropout_prob": 0.1},
    "bart": {"dropout": 0.1, "activation_dropout": 0.1},
    "t5": {"dropout_rate": 0.1},
}


@pytest.mark.parametrize("family", DROPPING)
def test_activations_with_dropout(request, saved, monkeypatch, family):
    """By the kernel that GPUs use. On the CPU, PyTorch's mask has the type of its input."""

    def fused(values, p=0.5, training=True, inplace=False):
        return torch.native_dropout(values, p, True)[0] if training and p else values

    monkeypatch.setattr(torch.nn.functional, "dropout", fused)
    model = build(family, BF16, "stand_in", **DROPPING[family])
    real = kept_by_autograd(model, inputs_of(family, BF16, labelled=True))
    device = planned(saved(family, BF16, **DROPPING[family]), *SIZES, "--train", "adamw")
    compare(request, device["activations"], real, 0.2)


class Peak(TorchDispatchMode):
    """The most bytes that the results of ops have taken at one time."""

    def __init__(self, model):
        super().__init__()
        self.alive = {one.untyped_storage().data_ptr(): 0 for one in model.parameters()}
        self.most = 0

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        result = op(*arguments, **(options or {}))
        for tensor in tensors_in(result, {}):
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in self.alive:
                self.alive[storage.data_ptr()] = storage.nbytes()
                weakref.finalize(storage, self.alive.pop, storage.data_ptr(), None)
        self.most = max(self.most, sum(self.alive.values()))
        return result


@pytest.mark.parametrize("family", ["llama", "qwen3", "phi3", "gpt_neox", "mixtral"])
def test_the_peak_of_inference(request, saved, family):
    model, ids = build(family, BF16).eval(), torch.randint(3, 300, (BATCH, 4 * CONTEXT))
    with torch.no_grad(), Peak(model) as peak:
        model(ids, logits_to_keep=1)
    device = planned(saved(family, BF16), "--batch", BATCH, "--context", 4 * CONTEXT)
    compare(request, device["cache"] + device["activations"], peak.most, 0.2)


@pytest.mark.parametrize("vocabulary", [320, 4000])
@pytest.mark.parametrize("flags", [[], ["--checkpointing"]], ids=["plain", "checkpointing"])
def test_the_spike_covers_the_peak_of_a_step(request, saved, flags, vocabulary):
    model, ids = (
        build("llama", BF16, vocab_size=vocabulary),
        torch.randint(3, 300, (8, 4 * CONTEXT)),
    )
    if flags:
        model.activation_checkpointing_enable()
    with Peak(model) as peak:
        model.train()(ids, labels=ids, use_cache=False).loss.backward()
    sizes = ["--batch", 8, "--context", 4 * CONTEXT, "--train", "sgd", *flags]
    device = planned(saved("llama", BF16, vocab_size=vocabulary), *sizes)
    compare(request, device["gradients"] + device["activations"] + device["spike"], peak.most, 0.2)


@pytest.mark.parametrize("family", HYBRIDS)
def test_activations_without_a_graph_are_a_lower_bound(saved, family):
    real = kept_by_autograd(build(family), inputs_of(family, F32, labelled=True))
    device = planned(saved(family), *SIZES, "--train", "adamw")
    assert device["lower_bound"] and 0 < device["activations"] <= real


def optimizers_of(model, name):
    trained = [tensor for tensor in model.parameters() if tensor.requires_grad]
    if name == "muon":
        ends = {id(model.get_input_embeddings().weight), id(model.get_output_embeddings().weight)}
        hidden = [tensor for tensor in trained if tensor.dim() == 2 and id(tensor) not in ends]
        rest = [tensor for tensor in trained if id(tensor) not in map(id, hidden)]
        return [torch.optim.Muon(hidden), torch.optim.AdamW(rest)]
    kinds = {
        "sgd": torch.optim.SGD,
        "adamw": torch.optim.AdamW,
        "adamw8bit": bitsandbytes.optim.AdamW8bit,
    }
    return [kinds[name](trained, lr=1e-3)]


def held_after_a_step(model, optimizers, inputs, autocast=False):
    with torch.autocast("cpu", enabled=autocast):
        model.train()(**inputs).loss.backward()
    for optimizer in optimizers:
        optimizer.step()
    states = [
        value
        for optimizer in optimizers
        for state in optimizer.state.values()
        for name, value in state.items()
        if not name.startswith("qmap")  # two tables of 1 KiB, which all tensors share
    ]
    stored = {id(tensor): tensor for tensor in model.state_dict(keep_vars=True).values()}
    return {
        "weights": bytes_in(stored),
        "gradients": bytes_in([tensor.grad for tensor in model.parameters()]),
        "optimizer": bytes_in(states),
    }


STEPS = [
    *((family, "adamw", "f32") for family in CONFIGS),
    *(("llama", "adamw", way) for way in ("bf16", "mixed", "lora", "lora-mixed")),
    *((family, "adamw", "lora") for family in ("gpt2", "phi3", "qwen2", "t5", *ROUTED)),
    *((family, name, "f32") for family in ("llama", "qwen2") for name in ("sgd", "muon")),
    *((family, "adamw8bit", "bf16") for family in ("llama", "gpt2")),
    ("llama", "adamw8bit", "lora"),
]


@pytest.mark.parametrize(("family", "optimizer", "way"), STEPS)
def test_weights_gradients_and_state_are_those_of_a_step(saved, family, optimizer, way):
    dtype, flags = WAYS[way]
    model = adapted(build(family, dtype)) if "--lora" in flags else build(family, dtype)
    inputs = inputs_of(family, dtype, labelled=True)
    real = held_after_a_step(model, optimizers_of(model, optimizer), inputs, "--mixed" in flags)
    device = planned(saved(family, dtype), *SIZES, "--train", optimizer, *flags)
    assert {use: device[use] for use in real} == real


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("dtype", ["nf4", "int8"])
def test_weights_are_packed_as_bitsandbytes_packs_them(saved, family, dtype):
    folder = saved(family, BF16)
    options = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    config = transformers.BitsAndBytesConfig(
        **options if dtype == "nf4" else {"load_in_8bit": True}
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=config, device_map="cpu"
    )
    scales = [
        tensor.quant_state.absmax if dtype == "nf4" else tensor.SCB
        for tensor in model.parameters()
        if not tensor.is_floating_point()
    ]
    assert scales
    assert planned(folder, "--dtype", dtype)["weights"] == bytes_in([*model.parameters(), *scales])


UNDER_FSDP = """
import json, peft, transformers
from torch.distributed.fsdp import fully_shard
size = lambda tensors: sum(one.to_local().untyped_storage().nbytes() for one in tensors)
for way in ("full", "lora"):
    model = transformers.AutoModelForCausalLM.from_pretrained({folder!r})
    layers = model.model.layers
    if way == "lora":
        model = peft.get_peft_model(model, peft.LoraConfig(r=3, target_modules="all-linear"))
    for module in (*layers, model):
        fully_shard(module)
    trained = [one for one in model.parameters() if one.requires_grad]
    optimizer = torch.optim.AdamW(trained)
    ids = torch.ones(1, 8, dtype=torch.long)
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    state = [one for kept in optimizer.state.values() for one in kept.values() if one.dim()]
    gradients = {{one.grad.to_local().untyped_storage() for one in trained}}
    held = dict(weights=size(model.parameters()), optimizer=size(state),
                gradients=sum(storage.nbytes() for storage in gradients))
    json.dump(held, open(f"{{way}}{{rank}}.json", "w"))
dist.barrier()
"""


def test_two_ranks_of_fsdp_hold_what_is_planned(lab, saved):
    """Odd sizes make FSDP pad. The last rank's optimizer has no state for the padding."""
    folder = saved("qwen2", vocab_size=321, intermediate_size=175)
    Job(lab, UNDER_FSDP.format(folder=str(folder)), "--plain").finish()
    for way, flags in (("full", []), ("lora", ["--lora", 3])):
        first, last = (
            json.loads((lab.folder / f"{way}{rank}.json").read_text()) for rank in (0, 1)
        )
        device = planned(folder, "--train", "adamw", "--split", "fsdp", *flags, capacity="2x1TiB")
        assert {use: device[use] for use in first} == first
        assert last == {**first, "optimizer": last["optimizer"]}
        assert last["optimizer"] < first["optimizer"]


UNDER_TENSOR_PARALLELISM = """
import json, transformers
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
model = transformers.AutoModelForCausalLM.from_pretrained({folder!r})
styles = dict(colwise=ColwiseParallel, rowwise=RowwiseParallel)
cuts = {{f"model.{{name}}": styles[style]()
        for name, style in model.config.base_model_tp_plan.items() if style in styles}}
cuts["model.embed_tokens"] = RowwiseParallel(input_layouts=Replicate())
cuts["lm_head"] = ColwiseParallel(output_layouts=Replicate())
parallelize_module(model, init_device_mesh("cpu", (world,)), cuts)
with torch.no_grad():
    cache = model(torch.ones(1, 8, dtype=torch.long)).past_key_values
local = lambda one: one.to_local() if isinstance(one, DTensor) else one
held = dict(weights=sum(local(one).nbytes for one in model.parameters()),
            cache=sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers))
json.dump(held, open(f"held{{rank}}.json", "w"))
dist.barrier()
"""


def test_two_ranks_of_tensor_parallelism_hold_what_is_planned(lab, saved):
    """Layers are cut by transformers' own plan, and the vocabulary as vLLM and torchtitan do."""
    folder = saved("qwen2", tie_word_embeddings=False)
    Job(lab, UNDER_TENSOR_PARALLELISM.format(folder=str(folder)), "--plain").finish()
    device = planned(folder, "--context", 8, "--split", "tensor", capacity="2x1TiB")
    for rank in (0, 1):
        real = json.loads((lab.folder / f"held{rank}.json").read_text())
        assert {use: device[use] for use in real} == real


def test_a_live_model_is_planned_by_its_config(lab, saved):
    program = Program(
        lab,
        f"""
        import transformers
        model = transformers.AutoModelForCausalLM.from_pretrained({str(saved("qwen2"))!r})
        optimizer = torch.optim.AdamW(model.parameters())
        ids = torch.ones(1, 8, dtype=torch.long)
        for step in steps():
            model(ids, labels=ids).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    )
    program.running()
    for flags in (["--context", 64], ["--context", 64, "--train", "adamw"]):
        [live] = lab.report("plan", program.source, *flags, "--capacity", "1x1TiB")["devices"]
        stored = planned(saved("qwen2"), *flags)
        assert not live["lower_bound"] and abs(live["weights"] - stored["weights"]) < 256  # buffers
        for use in ("cache", "gradients", "optimizer", "activations"):
            assert live[use] == stored[use]
    assert "but only for inference" in lab.run("plan", program.source, "--context", 64).stdout
    program.finish()


def test_a_live_plan_has_the_state_and_gradients_of_the_process(lab):
    program = Program(
        lab,
        """
        model = nn.Sequential(nn.Linear(256, 256).requires_grad_(False), nn.Linear(256, 512))
        optimizer = torch.optim.AdamW(model[1].parameters(), amsgrad=True)
        for step in steps():
            model(torch.ones(1, 256)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    )
    program.running()
    trained = 4 * (256 * 512 + 512)
    for flags in ([], ["--capacity", "cuda:0=1GiB"], ["--capacity", "1x2GiB"]):
        device = lab.report("plan", program.source, *flags)["devices"][-1]
        assert (device["gradients"], device["optimizer"]) == (trained, 3 * trained)
        assert 0 < device["activations"] < trained / 10  # the gradients are not counted twice
        parts = ("weights", "activations", "gradients", "optimizer", "reserve")
        assert device["in_use"] == sum(device[part] for part in parts)
    [host] = lab.report("plan", program.source)["devices"]
    assert host["measured_peak"] > host["in_use"]
    assert "Measured on cpu: a peak of" in lab.run("plan", program.source, "--brief").stdout
    tight = lab.run("plan", program.source, "--brief", "--capacity", "cpu=16MiB").stdout
    assert "but not the peak that was measured" in tight
    program.finish()


@pytest.mark.parametrize(
    "wrap", ["fully_shard(model)", "FSDP(model, device_id=torch.device('cpu'))"]
)
def test_a_live_rank_counts_only_its_shards(lab, wrap):
    job = Job(
        lab,
        f"""
        from torch.distributed.fsdp import FullyShardedDataParallel as FSDP, fully_shard
        model = nn.Sequential(nn.Linear(64, 128))
        model = {wrap}
        optimizer = torch.optim.AdamW(model.parameters())
        for step in phase("training"):
            model(torch.ones(1, 64)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    )
    with job.phase("training"):
        [device] = lab.report("plan", job.ranks[0].source)["devices"]
    half = 4 * (64 * 128 + 128) // 2
    assert [device[use] for use in ("weights", "gradients", "optimizer")] == [half, half, 2 * half]
    job.finish()


def llama_says(tool, *arguments):
    result = subprocess.run(
        [llama_tool(tool), *map(str, arguments)], capture_output=True, stdin=subprocess.DEVNULL
    )
    said = (result.stdout + result.stderr).decode(errors="replace")
    assert result.returncode == 0, said
    return said


@pytest.fixture(scope="module")
def gguf_of(saved):
    @functools.cache
    def made(family, **changes):
        folder = saved(family, **changes)
        return folder, convert(folder, folder.with_suffix(".gguf"), "f16")

    return made


@pytest.mark.parametrize(
    ("family", "cache_dtype"),
    [
        *((name, "f16") for name in ("llama", "qwen2", "gpt2", "gpt_neox", "deepseek_v3")),
        *(("qwen3", name) for name in ("f16", "q8_0", "q4_0")),
    ],
)
def test_the_cache_is_that_of_llama_cpp(request, gguf_of, family, cache_dtype):
    _, path = gguf_of(family)
    types = ["-ctk", cache_dtype, "-ctv", cache_dtype]
    run = ["-m", path, "-c", 65536, "-n", 1, "-p", "a", "-t", 1, "-b", 8, "--no-warmup", "-no-cnv"]
    said = llama_says("llama-completion", *run, *types, "-fa", "on", "-fit", "off", "-v")
    real = float(re.findall(r"KV buffer size = +([\d.]+) MiB", said)[-1]) * 2**20
    flags = [] if cache_dtype == "f16" else ["--cache-dtype", cache_dtype]
    compare(request, planned(path, "--context", "64k", *flags)["cache"], real, 0.03)


WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 16}
MIXED_MODELS = {
    "grouped": ("llama", {**WIDE, "num_key_value_heads": 1}),
    "tied-and-odd": ("qwen2", {**WIDE, "hidden_size": 288, "num_hidden_layers": 8}),
    "fused": ("phi3", {**WIDE, "num_hidden_layers": 8}),
    "routed": ("mixtral", {**WIDE, "num_hidden_layers": 2, "num_local_experts": 8}),
}
MIXTURES = "q8_0 q6_k q5_k_m q5_k_s q5_1 q5_0 q4_k q4_k_s q4_1 q4_0 iq4_nl iq4_xs q3_k_l q3_k "
MIXTURES += "q3_k_s iq3_m iq3_s q2_k iq2_xs iq2_xxs iq1_m iq1_s"


@pytest.mark.parametrize("model", MIXED_MODELS)
def test_weights_are_mixed_as_llama_quantize_mixes_them(gguf_of, model):
    family, changes = MIXED_MODELS[model]
    folder, path = gguf_of(family, **changes)
    wrong = {}
    for name in MIXTURES.split():
        said = llama_says("llama-quantize", "--dry-run", path, name)
        real = float(re.search(r"quant size += +([\d.]+) MiB", said)[1])
        for source in (folder, path):
            ours = planned(source, "--dtype", name)["weights"] / 2**20
            if abs(ours - real) > 0.0051:  # it prints two decimals
                wrong[name, source.suffix] = (ours, real)
    assert not wrong
