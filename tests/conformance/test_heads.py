"""[head=N] against transformers: a head is the weights that its result has a gradient for."""

import numpy as np
import pytest
import torch
import transformers
from converted import converted
from helpers import refusal, report, run
from tiny_models import tiny_model
from watched import Lab
from watched_torch import Program

HEAD = 3
CAUSAL, BASE = transformers.AutoModelForCausalLM, transformers.AutoModel
OUTPUTS = ("o_proj", "out_proj", "c_proj", "dense", "Wo", "o", "out_lin")
CASES = [
    ("llama", CAUSAL, {"attention_bias": True}),
    ("llama", CAUSAL, {"head_dim": 24}),
    ("qwen2", CAUSAL, {}),
    ("gemma2", CAUSAL, {}),
    ("phi3", CAUSAL, {}),
    ("gpt2", CAUSAL, {}),
    ("gpt_neox", CAUSAL, {}),
    ("persimmon", CAUSAL, {}),
    ("bloom", CAUSAL, {}),
    ("mpt", CAUSAL, {}),
    ("falcon", CAUSAL, {"multi_query": True}),
    ("falcon", CAUSAL, {"multi_query": False}),
    ("falcon", CAUSAL, {"new_decoder_architecture": True, "num_kv_heads": 2}),
    ("gpt_bigcode", CAUSAL, {"multi_query": True}),
    ("gpt_bigcode", CAUSAL, {"multi_query": False}),
    ("opt", CAUSAL, {}),
    ("deepseek_v3", CAUSAL, {}),
    ("qwen3_next", CAUSAL, {"layer_types": ["full_attention"] * 2, "num_hidden_layers": 2}),
    ("bert", BASE, {}),
    ("modernbert", BASE, {}),
]


def exported(source, text, tmp_path):
    run("export", source, text, "-o", tmp_path / "out.npy")
    return np.load(tmp_path / "out.npy")


def first_attention(model):
    """The matrices that feed the first layer's heads, and the one that takes their results."""
    inputs = {}
    for name, module in model.named_modules():
        is_matrix = getattr(module, "weight", torch.zeros(0)).dim() == 2
        if is_matrix and ("attn" in name or "attention" in name):
            if name.rpartition(".")[2] in OUTPUTS:
                return inputs, name, module
            inputs[name] = module
    raise AssertionError("no attention")


def reach(result, module):
    """Which outputs of the module the result depends on, and their axis in its weight."""
    axis = int(type(module).__name__ == "Conv1D")
    loss = (result * torch.randn_like(result)).sum()
    (gradient,) = torch.autograd.grad(loss, module.weight, retain_graph=True)
    return (gradient != 0).any(1 - axis).numpy(), axis


@pytest.mark.parametrize(("family", "auto", "changes"), CASES, ids=[case[0] for case in CASES])
def test_a_head_is_what_its_result_depends_on(family, auto, changes, tmp_path):
    torch.manual_seed(0)
    model = tiny_model(family, auto, **changes).float().eval()
    model.config._attn_implementation = "eager"
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    model.save_pretrained(tmp_path, save_original_format=False)
    inputs, last_name, last = first_attention(model)
    seen = []
    last.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    scores = model(torch.arange(3, 9)[None], output_attentions=True, use_cache=False).attentions[0]
    results = seen[0].unflatten(-1, (scores.shape[1], -1))

    for name, module in inputs.items():
        used, axis = reach(results[..., HEAD, :], module)
        if "_a_proj" in name:
            assert "all heads share it" in refusal("show", tmp_path, f"{name}.weight[head=0]")
            continue
        is_shared = name.endswith(("k_proj", "v_proj"))
        head = used.argmax() // used.sum() if is_shared else HEAD
        weight = module.weight.detach().numpy()
        got = exported(tmp_path, f"{name}.weight[head={head}]", tmp_path)
        assert np.array_equal(got, weight.compress(used, axis)), name
        if getattr(module, "bias", None) is not None:
            got = exported(tmp_path, f"{name}.bias[head={head}]", tmp_path)
            assert np.array_equal(got, module.bias.detach().numpy()[used]), name
        if len(inputs) == 1:  # its scores depend on the query and the key, but not on the value
            scoring, _ = reach(scores[:, HEAD], module)
            query = exported(tmp_path, f"{name}.weight[q={HEAD}]", tmp_path)
            assert np.array_equal(query, np.split(weight.compress(scoring, axis), 2, axis)[0])
            heads = scores.shape[1]
            kv_heads = (len(used) // results.shape[-1] - heads) // 2
            value = exported(tmp_path, f"{name}.weight[v={HEAD * kv_heads // heads}]", tmp_path)
            assert np.array_equal(value, weight.compress(used & ~scoring, axis))

    axis = int(type(last).__name__ != "Conv1D")
    expected = np.split(last.weight.detach().numpy(), scores.shape[1], axis)[HEAD]
    assert np.array_equal(
        exported(tmp_path, f"{last_name}.weight[head={HEAD}]", tmp_path), expected
    )


def test_an_order_that_is_not_known_is_refused(tmp_path):
    tiny_model("codegen", rotary_dim=4).save_pretrained(tmp_path)
    message = refusal("show", tmp_path, "transformer.h.0.attn.qkv_proj.weight[head=0]")
    assert "is not known for this family" in message


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox"])
def test_a_converted_head_has_the_same_values(family, tmp_path):
    _, folder, path = converted(family, tmp_path)
    pairs = report("diff", folder, path, "blk.0.attn_[qkvo]*.weight", "--all")["tensors"]
    assert len(pairs) >= 2
    for pair in pairs:
        ours = exported(folder, f"{pair['path']}[head=1]", tmp_path)
        theirs = exported(path, f"{pair['second_path']}[head=1]", tmp_path)
        assert np.array_equal(np.sort(ours, None), np.sort(theirs, None)), pair["path"]
        whole = exported(path, pair["second_path"], tmp_path)
        assert theirs.size < whole.size


# Every step is the same, since the optimizer changes nothing.
STANDS_STILL = """
from transformers import GPT2Config, GPT2LMHeadModel
model = GPT2LMHeadModel(GPT2Config(n_embd=16, n_head=4, n_layer=2, vocab_size=50)).eval()
optimizer, ids = torch.optim.SGD(model.parameters(), 0.0), torch.arange(3)[None]
for step in steps():
    result = model(ids, labels=ids)
    result.loss.backward()
    if step == 1:
        torch.save([result.logits, model.transformer.h[1].attn.c_attn.weight.grad], "truth.pt")
    optimizer.step()
    optimizer.zero_grad()
"""


def test_a_live_gradient_has_heads_and_a_live_head_has_logits():
    with Lab() as lab:
        program = Program(lab, STANDS_STILL)
        program.running()
        logits, gradient = torch.load(lab.folder / "truth.pt")
        name = "transformer.h.1.attn.c_attn.weight@grad[head=2]"
        expected = gradient.view(16, 3, 4, 4)[:, :, 2].flatten(1).numpy()
        assert np.array_equal(np.float32(lab.values(program.source, name)), expected)
        (row,) = lab.report("stats", program.source, name)["tensors"]
        assert row["max"] == pytest.approx(expected.max())
        assert len(lab.report("stats", program.source, "*.c_attn.bias[q=1]")["tensors"]) == 2
        top = lab.report("show", program.source, "lm_head@output[0, -1]", "--top", 3)["top"]
        shares, ids = logits[0, -1].detach().softmax(0).topk(3)
        assert [one["index"][2] for one in top] == ids.tolist()
        assert [one["probability"] for one in top] == pytest.approx(shares.tolist(), rel=1e-5)
        program.finish()
