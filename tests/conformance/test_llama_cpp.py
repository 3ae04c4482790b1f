"""llama-server under `tenscope run`, against transformers and against itself."""

import concurrent.futures
import json
import shutil
import signal
import sys

import gguf
import numpy as np
import pytest
import torch
from converted import COMMON, convert, converted, randomize
from llama_server import Server
from saved_passes import write_run
from screen import Explorer
from watched import Lab, until

IDS = [1, 70, 200, 31, 99, 150, 17]
LAYERS = 3
# What each has besides Llama's reordered Q and K, and a module that shows it.
FAMILIES = {
    "llama": "blk.1.attn_k",
    "gpt_neox": "blk.1.attn_qkv",  # gathered, with biases
    "gemma3_text": "blk.1.attn_q_norm",  # heads before tokens, a tied head, a scaled embedding
    "phi3": "blk.1.ffn_up",  # fused with the gate
    "qwen3_moe": "blk.1.attn_k_norm",  # tokens before heads, and experts
}
WHOLE_PROMPT = ["--ctx-checkpoints", 0]  # or one with a sliding window is read in two parts

REFERENCE = """
import json, sys, time, torch
from transformers import AutoModelForCausalLM

ids = torch.tensor([json.loads(sys.argv[1])])
models = [AutoModelForCausalLM.from_pretrained(folder) for folder in sys.argv[2:]]
print("ready")
while True:
    for model in models:
        with torch.no_grad():
            model(ids)
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def bench():
    with Lab() as bench:
        yield bench


@pytest.fixture(scope="module")
def made(bench):
    depths = {**dict.fromkeys(FAMILIES, LAYERS), "gemma3_text": 6}  # one layer must see all tokens
    return {name: converted(name, bench.folder, num_hidden_layers=depths[name]) for name in depths}


@pytest.fixture(scope="module")
def references(bench, made):
    """By family, its model in a process of transformers'."""
    child = bench.viewer("run", sys.executable, bench.write(REFERENCE), json.dumps(IDS), *made)
    child.line("ready")
    wire = bench.wire(child.pid)
    listed = until(lambda: len(found := wire.ask("models")["models"]) == len(made) and found)
    numbers = {model["name"]: number for number, model in enumerate(listed)}
    return {
        name: f"live:{bench.sockets}/{child.pid}.sock#{numbers[type(model).__name__]}"
        for name, (model, _, _) in made.items()
    }


def diff(lab, server, *arguments, ids=IDS, **keys):
    with server.asked_over_and_over(ids, **keys):
        return lab.report("diff", *arguments, status=None, env={"TENSCOPE_TIMEOUT": "300"})


def errors(found):
    return {row["path"].partition("@")[0]: row["relative_l2"] for row in found["tensors"]}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_right_conversion_does_not_diverge(lab, made, references, family):
    server = Server(lab, made[family][2], *WHOLE_PROMPT)
    found = diff(lab, server, server.source, references[family], "*@output")
    assert (found["differs"], found["inputs_differ"], found["first_jump"]) == (False, False, None)
    assert {"", "output", "blk.0", "blk.2", FAMILIES[family]} <= set(errors(found))
    assert max(errors(found).values()) < 0.005 and not found["reshaped"]
    turned = diff(lab, server, references[family], server.source, "*@output")
    assert len(turned["tensors"]) == len(found["tensors"]) and not turned["differs"]
    assert {row["path"]: row["second_path"] for row in turned["tensors"]} == {
        row.get("second_path", "@output"): row["path"] for row in found["tensors"]
    }


def with_fault(path, copy, name, change):
    shutil.copy(path, copy)
    (tensor,) = (one for one in gguf.GGUFReader(copy, "r+").tensors if one.name == name)
    tensor.data[:] = change(tensor.data.copy())
    tensor.data.flush()
    return copy


def not_permuted(rows):
    """As a converter would leave them that forgot llama.cpp's order, with heads of 16."""
    return rows.reshape(-1, 8, 2, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)


@pytest.mark.parametrize(
    "kind, name, change",
    [
        ("f32", "blk.1.attn_k", not_permuted),
        ("f16", "blk.2.ffn_norm", lambda values: values * 1.03),
        ("q8_0", "blk.1.attn_q", not_permuted),
    ],
)
def test_a_fault_in_one_layer_is_found(lab, made, references, kind, name, change):
    right = convert(made["llama"][1], lab.folder / "right.gguf", kind)
    wrong = with_fault(right, lab.folder / "wrong.gguf", f"{name}.weight", change)
    for path, expected in ((right, None), (wrong, f"{name}@output")):
        server = Server(lab, path)
        found = diff(lab, server, server.source, references["llama"], "*@output")
        assert (found["first_divergence"], found["differs"]) == (expected, bool(expected))


def test_rows_are_paired_by_their_tokens(lab, made, references):
    server = Server(lab, made["llama"][2])
    reference = lab.folder / "reference"
    lab.run("save", references["llama"], reference, "*@output", env={"TENSCOPE_TIMEOUT": "300"})

    def compare(ids, **keys):
        found = diff(lab, server, server.source, reference, ids=ids, **keys)
        return found, " ".join(found["notes"])

    found, notes = compare(IDS[:4])
    assert not found["differs"] and "the first 4 tokens" in notes
    found, notes = compare([*IDS, 5, 6])
    assert not found["differs"] and "blk.1" in errors(found) and "" not in errors(found)
    found, notes = compare(IDS[1:])
    assert found["inputs_differ"] and "position 0 is 70 in the first and 1" in notes
    server.complete(IDS)
    found, notes = compare(IDS, cache_prompt=True)
    assert (found["differs"], found["inputs_differ"]) == (False, None)
    assert "1 token from position 6" in notes and "" in errors(found)

    with server.asked_over_and_over(IDS):
        lab.run("save", server.source, lab.folder / "saved", "*@output")
    saved = lab.report("diff", lab.folder / "saved", reference)
    assert saved["inputs_differ"] is False and len(saved["tensors"]) == 4 + 10 * LAYERS


def test_a_pooled_embedding_is_not_taken_for_the_last_token(lab, made):
    server = Server(lab, made["llama"][2], "--embeddings", "--pooling", "mean")
    server.complete = lambda ids, _: server.ask("POST", "/embedding", {"content": ids})
    model = made["llama"][0].model
    with torch.no_grad():
        states = model(torch.tensor([IDS])).last_hidden_state.numpy()
    arrays = {"@input.input_ids": np.array([IDS]), "output_norm@output": states, "@output": states}
    found = diff(lab, server, server.source, write_run(lab.folder / "base", arrays), "*@output")
    assert not found["differs"] and list(errors(found)) == ["output_norm"]
    assert [row["path"] for row in found["reshaped"]] == ["@output"]


def test_a_bert_has_the_norm_of_its_embeddings_before_its_first_layer(lab):
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    model = randomize(BertModel(BertConfig(**COMMON)))
    model.save_pretrained(lab.folder / "bert")
    server = Server(lab, convert(lab.folder / "bert", lab.folder / "bert.gguf"), "--embeddings")
    server.complete = lambda ids, _: server.ask("POST", "/embedding", {"content": ids})
    with torch.no_grad():
        embedded = model.embeddings(torch.tensor([IDS]))[0].numpy()
    with server.asked_over_and_over(IDS):
        for name in ("token_embd_norm@output", "blk.0@input"):
            assert np.allclose(lab.values(server.source, name), embedded, atol=1e-5)


def test_the_last_layer_of_a_t5_ends_with_its_residual(lab):
    from transformers import T5Config, T5EncoderModel

    torch.manual_seed(0)
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 2, "num_heads": 4}
    model = randomize(T5EncoderModel(T5Config(vocab_size=320, n_positions=256, **sizes)))
    model.save_pretrained(lab.folder / "t5")
    path = convert(lab.folder / "t5", lab.folder / "t5.gguf")
    server = Server(lab, path, "--embeddings", "--pooling", "mean")
    server.complete = lambda ids, _: server.ask("POST", "/embedding", {"content": ids})
    with server.asked_over_and_over(IDS):
        before, added, after = (
            lab.values(server.source, f"enc.blk.1{name}")
            for name in (".ffn_norm@input", ".ffn_down@output", "@output")
        )
    assert before.any() and np.array_equal(after, before + added)


def test_a_modules_output_includes_its_adapter(lab, made):
    model, _, path = made["llama"]
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=shape).astype("f4") / 8 for shape in [(4, 64), (96, 4)])
    writer = gguf.GGUFWriter(lab.folder / "lora.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 8)
    writer.add_tensor("blk.0.ffn_up.weight.lora_a", a)
    writer.add_tensor("blk.0.ffn_up.weight.lora_b", b)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    server = Server(lab, path, "--lora", lab.folder / "lora.gguf")
    with server.asked_over_and_over(IDS):
        x, y = (lab.values(server.source, f"blk.0.ffn_up@{end}") for end in ("input", "output"))
    weight = model.model.layers[0].mlp.up_proj.weight.detach().numpy()
    assert np.allclose(y, x @ (weight + 8 / 4 * b @ a).T, atol=1e-4)


def test_a_viewer_does_not_end_a_server_whose_file_is_being_written_anew(lab, made):
    path = shutil.copy(made["llama"][2], lab.folder)
    server = Server(lab, path)
    with open(path, "wb"):
        assert "cut short" in lab.refusal("show", server.source, "output_norm.weight")
    assert server.is_ready()


def test_a_shift_of_the_cache_is_no_step_though_it_uses_a_weight(lab):
    rope = {"rope_type": "llama3", "rope_theta": 1e4, "factor": 8.0, "low_freq_factor": 1.0}
    rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    server = Server(lab, converted("llama", lab.folder, rope_parameters=rope)[2], "--context-shift")
    assert lab.stats(server.source, "rope_freqs.weight")
    assert server.complete(IDS * 35, 20)["truncated"]
    steps = lab.wire(server.pid).ask("history")["steps"]
    assert [step.get("tokens") for step in steps[-20:]] == [len(IDS) * 35] + [1] * 19


def test_a_server_that_is_watched_to_its_end_gives_the_same_answers(lab, made):
    model, _, path = made["llama"]

    def answer(server):
        found = server.complete(IDS, 12, n_probs=5)
        return found["tokens"], found["completion_probabilities"]

    alone = answer(Server(lab, path, watched=False))
    server = Server(lab, path)
    assert answer(server) == alone
    viewer = lab.viewer("watch", "--json", "--modules", "--break-on-nan")
    wire = lab.wire(server.pid)
    until(lambda: wire.status()["armed"])
    start = wire.status()["step"]
    wire.ask("pause", at=start + 3)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        answering = pool.submit(answer, server)
        try:
            until(lambda: wire.status()["state"] == "paused")
            lab.run("step")
            lab.run("stats", "live:", "*@output")
            lab.run("check", "live:")
            kept = lab.values("live:", "output_norm.weight")
        finally:
            wire.ask("resume")
        assert answering.result() == alone
    assert np.array_equal(kept, model.model.norm.weight.detach().numpy())
    rates = [json.loads(viewer.line('"tokens_per_second"')) for _ in range(11)]
    assert [event["step"] for event in rates] == list(range(start + 2, start + 13))
    server.child.send_signal(signal.SIGINT)
    assert "does not link" not in server.child.finish()[1]
    assert json.loads(viewer.finish()[0][-1])["event"] == "exited"


def test_the_screens_offer_what_llama_cpp_has(lab, tmp_path):
    path = converted("llama", tmp_path, num_hidden_layers=LAYERS, vocab_size=5000)[2]
    server = Server(lab, path)
    with server.asked_over_and_over(IDS, 4):
        assert "3 layers · width 64" in lab.run("info", "live:").stdout
        for context in ([], ["--context", 256]):  # keys and values, of 2 heads of 16, in f16
            (device,) = lab.report("plan", "live:", *context)["devices"]
            assert device["cache"] == LAYERS * 256 * 2 * 2 * 16 * 2
        logits = lab.values("live:", "@output.logits#prefill")
        assert lab.values("live:", '@output.logits#prefill[-1, "<unused300>"]') == logits[-1, 300]
        assert "cannot be profiled" in lab.refusal("tree", "live:", "--profile")
        assert "no rules" in lab.refusal("watch", "--break-on", "spike")
        with Explorer("attach", size=(80, 24), env=lab.env) as ui:
            ui.see("1 Tree")
            ui.keys("8")
            screen = ui.see("tokens_per_second", "activation: the RMS")
            assert "gradient" not in screen and "loss" not in screen
            ui.keys("B")
            ui.see("no rules to break on")
