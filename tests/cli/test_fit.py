"""`plan` with a workload, on models whose figures can be worked out by hand.

tests/conformance/test_memory.py compares it with the real libraries."""

import json
import math
import re
import shlex

import pytest
from helpers import ROOT, output, refusal, report, write_arrays, write_document, write_header
from servers import Server, clean_env

GIB = 1 << 30
PARTS = ("weights", "cache", "activations", "gradients", "optimizer", "reserve")
LAYERS, WIDTH, INNER, VOCABULARY, HEADS, KV_HEADS, HEAD = 32, 4096, 14336, 128256, 32, 8, 128
LINEAR = {
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (KV_HEADS * HEAD, WIDTH),
    "self_attn.v_proj": (KV_HEADS * HEAD, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
}
PARAMS = 8_030_261_248
A_TOKEN = LAYERS * 2 * KV_HEADS * HEAD * 2


def write_llama(folder, layers=LAYERS, **changes):
    """Llama 3 of 8 B in bf16, as a sparse file."""
    shapes = {f"{name}.weight": (VOCABULARY, WIDTH) for name in ("model.embed_tokens", "lm_head")}
    shapes["model.norm.weight"] = (WIDTH,)
    if layers < LAYERS:  # the first shard
        del shapes["model.norm.weight"], shapes["lm_head.weight"]
    for layer in range(layers):
        own = {**LINEAR, "input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in own.items()}
    header, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 2 * math.prod(shape)]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    path = write_header(folder / "model.safetensors", header)
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size + end)
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": WIDTH}
    config |= {"num_hidden_layers": LAYERS, "intermediate_size": INNER, "vocab_size": VOCABULARY}
    config |= {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "hidden_act": "silu"}
    config |= {"max_position_embeddings": 131072, "tie_word_embeddings": False, **changes}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"))


def plan(source, flags):
    return report("plan", source, *shlex.split(flags), status=None)


def text(source, flags, status=None):
    return output("plan", source, *shlex.split(flags), status=status)


def test_weights_alone_are_a_lower_bound_for_a_decoder(llama):
    for flags in ("", "--dim batch=1 --dim sequence=8", "--dtype bf16 --reserve 0"):
        found = plan(llama, f"--capacity cuda:0=16GiB {flags}")
        [device] = found["devices"]
        assert found["fits"] and found["lower_bound"] and device["lower_bound"]
        assert "cache" in found["unknown"] and (device["cache"], device["reserve"]) == (0, 0)
        printed = text(llama, f"--capacity cuda:0=16GiB --brief {flags}", status=0)
        assert "the KV cache needs --context" in printed and "Fits" not in printed


def test_the_cache_grows_with_context_and_batch(llama):
    found = plan(llama, "--context 32k --batch 4 --capacity cuda:0=80GiB")
    [device] = found["devices"]
    assert (device["weights"], device["cache"], device["reserve"]) == (2 * PARAMS, 16 * GIB, GIB)
    assert found["fits"] and not found["lower_bound"] and not found["totals"]["lower_bound"]
    # Gate, up and their product are alive together. Scores and all logits would be far more.
    inside_mlp = 3 * INNER * 2 * 4 * 32768
    assert inside_mlp < device["activations"] < 1.5 * inside_mlp
    assert "  Fits\n" in text(llama, "--context 32k --batch 4 --capacity cuda:0=80GiB", status=0)


@pytest.mark.parametrize(
    ("flags", "element"),
    [("--cache-dtype q8_0", 34 / 32), ("--cache-dtype FP8", 1), ("--dtype float32", 4)],
)
def test_the_type_of_the_cache(llama, flags, element):
    [device] = plan(llama, f"--context 1k {flags}")["devices"]
    assert device["cache"] == 1024 * A_TOKEN / 2 * element
    assert (device["name"], device["reserve"]) == ("cpu", 0)


def test_a_window_bounds_the_cache_and_the_assumptions_say_where_not(tmp_path):
    source = write_llama(tmp_path, model_type="mistral", sliding_window=4096)
    found = plan(source, "--context 32k")
    assert found["devices"][0]["cache"] == 4095 * A_TOKEN
    assert any("llama.cpp" in one and "3.50 GiB more" in one for one in found["assumptions"])


def test_q4_k_is_as_large_as_llama_quantize_says(llama):
    """Its help gives 4.58 GiB for this model."""
    assert round(plan(llama, "--dtype Q4_K_M")["devices"][0]["weights"] / GIB, 2) == 4.58


@pytest.mark.parametrize(
    ("flags", "each"),
    [("sgd", (2, 2, 0)), ("adamw", (2, 2, 4)), ("adamw --mixed", (4, 4, 8))],
)
def test_bytes_for_each_trained_parameter(llama, flags, each):
    [device] = plan(llama, f"--context 1k --train {flags}")["devices"]
    assert tuple(device[part] / PARAMS for part in ("weights", "gradients", "optimizer")) == each
    assert device["cache"] == 0


WORKLOADS = [
    "--context 32k --batch 4 --capacity cuda:0=24GiB",
    "--context 256k --dtype q4_k --cache-dtype q8_0 --capacity cuda:0=16GiB",
    "--context 4k --train adamw --checkpointing --split fsdp --capacity 2x24GiB",
    "--context 8k --train adamw --lora 16 --dtype nf4 --capacity cuda:0=24GiB",
    "--context 8k --batch 2 --train adamw --mixed --capacity cuda:0=24GiB",
    "--context 128k --batch 2 --split tensor --capacity 2x24GiB",
    "--context 64k --train muon --capacity a=40GiB --capacity b=80GiB",
    "--context 128k --place '*=gpu' --place 'model.layers.1*=cpu' --capacity gpu=20GiB",
]


@pytest.mark.parametrize("flags", WORKLOADS)
def test_what_does_not_fit_would_with_each_change_that_is_offered(llama, flags):
    found = plan(llama, flags)
    assert found["fits"] is False and found["changes"]
    for device in found["devices"]:
        assert sum(device[part] for part in PARTS) == device["in_use"]
    printed = text(llama, flags, status=1)
    assert max(map(len, printed.partition("Totals")[0].splitlines())) <= 80
    for change in found["changes"]:
        changed = plan(llama, f"{flags} {change['flags']}")
        assert changed["fits"] and change["flags"] in printed
        assert max(device["in_use"] for device in changed["devices"]) == change["in_use"]


@pytest.mark.parametrize("flags", WORKLOADS)
def test_max_context_is_the_last_that_fits(llama, flags):
    longest = plan(llama, flags)["max_context"]
    assert not plan(llama, f"{flags} --context {longest + 1}")["fits"]
    assert longest == 0 or plan(llama, f"{flags} --context {longest}")["fits"]


def test_layers_are_spread_by_all_their_memory(llama):
    """The last device has the loss too, and so gets fewer layers."""
    flags = "--context 16k --train adamw --capacity 4x80GiB"
    found = plan(llama, flags)
    uses = [device["in_use"] for device in found["devices"]]
    assert max(uses) - min(uses) < 8 * GIB
    assert found["devices"][3]["weights"] < found["devices"][0]["weights"]
    assert sum(device["weights"] for device in found["devices"]) == 2 * PARAMS
    places = " ".join(f"--place '{rule}'" for rule in found["places"])
    placed = plan(llama, f"{flags} {places}")["devices"]
    assert sorted(placed, key=lambda device: device["name"]) == found["devices"]


@pytest.mark.parametrize("count", [2, 8, 16])
def test_tensor_parallelism_repeats_norms_and_scarce_kv_heads(llama, count):
    devices = plan(llama, f"--context 8k --split tensor --capacity {count}x80GiB")["devices"]
    norms, keys_and_values = (2 * LAYERS + 1) * WIDTH, LAYERS * 2 * KV_HEADS * HEAD * WIDTH
    own = (PARAMS - norms - keys_and_values) // count + keys_and_values // min(count, KV_HEADS)
    assert [device["name"] for device in devices] == [f"cuda:{i}" for i in range(count)]
    for device in devices:
        assert device["weights"] == 2 * (own + norms)
        assert device["cache"] == 8192 * A_TOKEN // min(count, KV_HEADS)


def test_fsdp_gathers_two_layers_and_what_is_outside_them(llama):
    flags = "--context 1k --train adamw --capacity"
    [alone] = plan(llama, f"{flags} 1x80GiB")["devices"]
    shared = plan(llama, f"{flags} 8x80GiB --split fsdp")["devices"][7]
    layer = sum(map(math.prod, LINEAR.values())) + 2 * WIDTH
    assert shared["activations"] - alone["activations"] == 2 * (PARAMS - (LAYERS - 2) * layer)
    assert all(shared[part] * 8 == alone[part] for part in ("weights", "gradients", "optimizer"))


def test_a_spike_without_room_is_no_bare_fit(llama):
    flags = "--context 8k --train adamw --lora 16 --dtype nf4 --checkpointing --capacity"
    [device] = plan(llama, f"{flags} 1x16GiB")["devices"]
    assert device["fits"] and device["spike"] == 2 * 4 * 8192 * VOCABULARY
    assert "but not with the backward pass's spike" in text(llama, f"{flags} 1x16GiB", status=0)
    assert "  Fits\n" in text(llama, f"{flags} 1x24GiB", status=0)


def test_the_bar_needs_no_colour(llama):
    printed = text(llama, "--context 32k --capacity cuda:0=24GiB --reserve 2GiB --ascii")
    bar = next(line for line in printed.splitlines() if "cuda:0" in line).split("|", 1)[1]
    assert [glyph for i, glyph in enumerate(bar) if glyph not in bar[:i]] == list("#%+.|")
    assert all(legend in printed for legend in ("# weights", "% KV cache", "+ activations"))


def test_an_unknown_family_has_its_cache_and_a_bound_on_the_rest(tmp_path, llama):
    found = plan(write_llama(tmp_path, model_type="novel"), "--context 4k --capacity 1x80GiB")
    [device] = found["devices"]
    assert found["unknown"] == ["activations"] and device["cache"] == 4096 * A_TOKEN
    known = plan(llama, "--context 4k")["devices"][0]["activations"]
    assert 0.8 * known < device["activations"] < 1.2 * known
    assert "Fits" not in text(tmp_path, "--context 4k --capacity 1x80GiB", status=0)


def test_an_onnx_file_takes_a_batch():
    source = ROOT / "data" / "digits.onnx"
    one, many = (plan(source, f"--batch {size}") for size in (32, 64))
    assert not many["lower_bound"] and many["max_context"] is None
    assert many["totals"]["flops"] == plan(source, "--dim batch=64")["totals"]["flops"]
    assert 1.9 < many["devices"][0]["activations"] / one["devices"][0]["activations"] <= 2


@pytest.mark.parametrize(
    ("kind", "domain", "peak"),
    [("Reshape", None, 1200), ("aten.t.default", "aten", 1200), ("Transpose", None, 1100)],
)
def test_a_view_takes_no_room_but_keeps_its_source(tmp_path, kind, domain, peak):
    """With a view x, a and y are alive together. A copy lets x go, so the peak is x and v."""
    ops = [
        {"type": kind, "domain": domain, "inputs": ["x"], "outputs": ["v"]},
        {"type": "Neg", "inputs": ["v"], "outputs": ["a"]},
        {"type": "Add", "inputs": ["a", "v"], "outputs": ["y"]},
    ]
    sizes = {"x": 1000, "v": 100, "a": 100, "y": 100}
    values = [{"name": name, "dtype": "u8", "shape": [size]} for name, size in sizes.items()]
    graph = {"inputs": ["x"], "outputs": ["y"], "values": values, "ops": ops}
    source = write_document(tmp_path / "m.json", graph=graph)
    assert plan(source, "")["devices"][0]["activations"] == peak


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--context 0", "from 1 to"),
        ("--context 4q", "as in 4096 or 32k"),
        ("--context 99999999999999999999k", "from 1 to"),
        ("--batch -1", "--batch takes"),
        ("--dtype q9", "q4_k"),
        ("--cache-dtype nf4", "q8_0"),
        ("--cache-dtype bool", "q8_0"),
        ("--train lion", "sgd|adamw|adamw8bit|muon"),
        ("--lora 16", "add --train"),
        ("--checkpointing", "add --train"),
        ("--train adamw --dtype nf4", "add --lora"),
        ("--split rows", "layers|tensor|fsdp"),
        ("--split fsdp", "--capacity 8x80GiB"),
        ("--split tensor --capacity 2x1GiB --place '*=cuda:0'", "no --place"),
        ("--capacity 0x80GiB", "must be from 1 to 4,096"),
        ("--capacity 8xlots", "NxSIZE"),
        ("--reserve some", "--reserve takes a size"),
    ],
)
def test_a_wrong_option_says_what_is_right(llama, flags, cause):
    assert cause in refusal("plan", llama, *shlex.split(flags))


def test_the_largest_sizes_do_not_overflow(llama):
    flags = "--context 1024m --batch 1m --train adamw --lora 64k --capacity 4096x1 --split"
    for split in ("layers", "tensor", "fsdp"):
        found = plan(llama, f"{flags} {split}")
        assert found["fits"] is False and found["max_context"] == 0
        assert all(device[part] >= 0 for device in found["devices"] for part in PARTS)


def test_a_source_that_is_not_the_whole_model_has_unknown_weights(tmp_path):
    stem = "base_model.model.model.layers.0.self_attn.q_proj"
    halves = {f"{stem}.lora_A.weight": (4, 64), f"{stem}.lora_B.weight": (64, 4)}
    moments = {f"state.0.{name}": (8, 8) for name in ("exp_avg", "exp_avg_sq")}
    sources = {
        "only some of": write_llama(tmp_path / "shard", layers=8),
        "that they adapt": write_arrays(tmp_path / "a" / "adapter_model.safetensors", halves),
        "no weights": write_arrays(tmp_path / "o" / "optimizer.safetensors", moments),
    }
    for reason, source in sources.items():
        found = plan(source, "--context 1k --capacity 1x80GiB")
        assert "weights" in found["unknown"] and found["lower_bound"]
        assert any(reason in one for one in found["assumptions"])


def test_one_part_of_a_pipeline_does_not_answer_for_the_others(tmp_path):
    write_llama(tmp_path / "text_encoder")
    write_arrays(tmp_path / "vae" / "diffusion_pytorch_model.safetensors", {"conv.weight": (8, 8)})
    parts = {"text_encoder": ["transformers", "LlamaModel"], "vae": ["diffusers", "AutoencoderKL"]}
    (tmp_path / "model_index.json").write_text(json.dumps(parts))
    assert plan(tmp_path, "--context 77 --capacity 1x80GiB")["unknown"] == ["activations"]


def test_a_size_that_is_overruled_is_named(llama):
    found = plan(llama, "--context 4k --dim sequence=8")
    assert found["devices"][0]["cache"] == 4096 * A_TOKEN
    assert any("--dim sequence=8 is not applied" in one for one in found["assumptions"])


def test_a_graph_of_fixed_sizes_answers_for_those_only(tmp_path):
    values = [{"name": name, "dtype": "i64", "shape": [2, 16]} for name in ("ids", "y")]
    ops = [{"type": "Neg", "inputs": ["ids"], "outputs": ["y"]}]
    graph = {"inputs": ["ids"], "outputs": ["y"], "values": values, "ops": ops}
    source = write_document(tmp_path / "m.json", graph=graph)
    for flags, is_applied in {
        "--batch 2 --context 16": 1,
        "--batch 3": 0,
        "--context 1k": 0,
    }.items():
        assert ("activations" not in plan(source, flags)["unknown"]) == is_applied
        assert "2 × 16 tokens" in text(source, flags)


@pytest.mark.parametrize(
    ("flags", "caveat"),
    [
        (
            "--context 4k --split tensor --capacity 3x24GiB",
            "engines refuse to cut 32 heads among 3",
        ),
        ("--context 256k --capacity 1x1TiB", "the model is made for only 131,072 tokens"),
    ],
)
def test_what_fits_and_would_not_run_is_no_bare_fit(llama, flags, caveat):
    assert f"Fits, but {caveat}" in text(llama, flags, status=0)


def test_a_device_too_small_to_use_is_left_alone(llama):
    found = plan(llama, "--context 4k --capacity cuda:0=24GiB --capacity cuda:1=100MiB")
    assert found["fits"] and found["devices"][1]["in_use"] == 0
    assert "None of the usual changes" in text(llama, "--context 4k --capacity 8x1GiB", status=1)


def test_the_verdict_is_in_view_at_the_prompt(llama):
    plain = text(llama, "").splitlines()
    assert len(plain) < 24 and any("the KV cache needs" in line for line in plain)
    assert "Op 0" in text(llama, "--place '*=cuda:0'")
    long = text(llama, "--context 4k --capacity 4x24GiB").splitlines()
    assert len(long) > 24 and long[-1] == "Fits"


def test_a_decoder_whose_past_is_given_is_planned_by_its_own_graph(tmp_path):
    lengths = {"past": "past_sequence_length", "new": "sequence_length"}
    lengths["present"] = "past_sequence_length + 1"  # as exports have it, for any new length
    values = [{"name": n, "dtype": "f32", "shape": ["batch", s, 64]} for n, s in lengths.items()]
    ops = [
        {
            "type": "Concat",
            "inputs": ["past", "new"],
            "outputs": ["present"],
            "attributes": {"axis": 1},
        }
    ]
    graph = {"inputs": ["past", "new"], "outputs": ["present"], "values": values, "ops": ops}
    names = ["model.embed_tokens", *(f"model.layers.0.self_attn.{one}_proj" for one in "qkvo")]
    tensors = [{"path": f"{name}.weight", "dtype": "f32", "shape": [64, 64]} for name in names]
    config = {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 4}
    metadata = {"config": {**config, "hidden_size": 64}}
    source = write_document(tmp_path / "m.json", graph=graph, tensors=tensors, metadata=metadata)
    assert plan(source, "--context 1k")["devices"][0]["cache"] == 1024 * 2 * 64 * 4
    step = plan(source, "--batch 2 --dim past_sequence_length=900 --dim sequence_length=100")
    assert step["devices"][0]["activations"] == 2 * (2 * 1000 * 64 * 4)


def test_a_size_alone_is_one_gpu(llama):
    assert plan(llama, "--capacity 24GiB") == plan(llama, "--capacity 1x24GiB")
    assert "as in 24GiB" in refusal("plan", llama, "--capacity", "24")


def test_several_sources_get_a_row_each(llama, tmp_path):
    write_llama(tmp_path / "short", max_position_embeddings=8192)
    (tmp_path / "long").symlink_to(llama)

    def rows(*arguments, status=0):
        text = output("plan", *arguments, "--context", "32k", cwd=tmp_path, status=status)
        return [re.split(r"  +", line) for line in text.splitlines()[1:]]

    long, short = rows("long", "short", "--capacity", "80GiB")
    sizes = [f"{2 * PARAMS / GIB:.1f} GiB", f"{32768 * A_TOKEN / GIB:.2f} GiB"]
    assert long[:3] == ["long", *sizes] and long[4] == "Fits"
    assert short[4] == "Fits, but the model is made for only 8,192 tokens"
    needy, needy_and_short = rows("long", "short", "--capacity", "20GiB", status=1)
    assert needy_and_short[4] == f"{needy[4]}; made for only 8,192 tokens"
    remedy = needy[4].removeprefix("Needs ")
    output("plan", llama, "--context", "32k", "--capacity", "20GiB", *remedy.split())
    assert rows("./missing", "long", "./lost", "--capacity", "80GiB", status=2) == [long]


def test_of_several_sources_only_the_first_is_adapted(llama, tmp_path):
    stem = "base_model.model.model.layers.0.self_attn.q_proj"
    halves = {f"{stem}.lora_A.weight": (4, WIDTH), f"{stem}.lora_B.weight": (WIDTH, 4)}
    lora = write_arrays(tmp_path / "lora" / "adapter_model.safetensors", halves).parent
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 4}
    (lora / "adapter_config.json").write_text(json.dumps(config))
    other = ROOT / "data/digits.onnx"
    rows = report("plan", llama, other, "--adapter", lora)["models"]
    assert rows[1]["plan"] == report("plan", other)


def test_the_first_of_two_sources_is_opened_once(tmp_path):
    for name in "ab":
        write_arrays(tmp_path / f"{name}.safetensors", {"w": (2, 2)})
    with Server(tmp_path) as server:
        urls = [server.url(f"{name}.safetensors") for name in "ab"]
        output("plan", *urls, env=clean_env(tmp_path))
        paths = [request.path for request in server.log]
    assert paths.count("/a.safetensors") == paths.count("/b.safetensors") > 0
