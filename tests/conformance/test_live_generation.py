"""The calls of a generation loop, against what transformers itself returns for them."""

import pytest
import torch
from downloads import download
from watched import Lab, until
from watched_torch import Program

GENERATES = """
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained({folder!r})
prompt = torch.tensor([[464, 3139, 286, 4881, 318]])  # The capital of France is
options = dict(attention_mask=torch.ones_like(prompt), max_new_tokens=3, pad_token_id=0)
made = model.generate(prompt, return_dict_in_generate=True, output_logits=True, **options)
keys = next(one for one in made.values() if hasattr(one, "layers")).layers[4].keys
model.set_attn_implementation("eager")
with torch.no_grad():
    maps = model(prompt, output_attentions=True).attentions
model.set_attn_implementation("sdpa")
torch.save(dict(ids=made.sequences, logits=made.logits, keys=keys, maps=maps), "truth.pt")
wait()
os.remove("stop")
for _ in steps():
    model.set_attn_implementation("eager" if os.path.exists("eager") else "sdpa")
    model.generate(prompt, use_cache=not os.path.exists("uncached"), **options)
"""


@pytest.fixture(scope="module")
def generates():
    names = ["config.json", "model.safetensors", "tokenizer.json"]
    folder = download("distilbert/distilgpt2", *names)
    with Lab() as lab:
        program = Program(lab, GENERATES.format(folder=str(folder)))
        program.waiting()
        program.truth = torch.load(lab.folder / "truth.pt")
        # It is at rest, so the agent reads the config itself, and the first call is awaited.
        name = "@output.logits#prefill[0, -1]"
        first = lab.viewer("show", program.source, name, "--top", 1, TENSCOPE_TIMEOUT="120")
        wire = lab.wire(program.pid)
        until(lambda: wire.status()["capturing"])
        (lab.folder / "stop").touch()
        program.first = first.finish()
        program.read = lambda name: torch.from_numpy(lab.values(program.source, name))
        yield program
        program.finish()


def test_the_prefills_logits_are_tokens(generates):
    lines, said = generates.first
    share = generates.truth["logits"][0].softmax(-1).max()
    assert lines[1].endswith(f'{100 * share:.2f}%  " the"')
    assert "of the prefill, with 5 tokens" in said


def test_a_decode_step_by_number_and_its_cache(generates):
    truth = generates.truth
    assert torch.equal(generates.read("@input.input_ids#decode2"), truth["ids"][:, 6:7])
    assert torch.equal(generates.read("@output.logits#decode1[:, -1]"), truth["logits"][1])
    for cache in ("cache", "past_key_values"):
        assert torch.equal(generates.read(f"@output.{cache}.layers.4.keys#decode2"), truth["keys"])
    said = generates.lab.run("show", generates.source, "@input.input_ids#decode").stderr
    assert "decode step" in said and ("at position 5" in said or "at position 6" in said)


def test_names_without_a_call_come_from_the_one_that_is_named(generates):
    rows = generates.lab.stats(generates.source, "transformer.h.?@output#prefill", "@output.*")
    counts = {f"transformer.h.{layer}@output#prefill": 5 * 768 for layer in range(6)}
    counts["@output.logits"] = 50257  # and no cache, which has to be named
    assert {path: row["count"] for path, row in rows.items()} == counts


def test_wrong_names_say_what_to_write(generates):
    for names, advice in [
        (["show", "@output#first"], "write #prefill, #decode, or #decode3"),
        (["show", "@output.cache"], "holds 12 tensors; name one, such as '@output."),
        (["show", "lm_head@logits"], "after a module's @ may come"),
        (["stats", "@input#prefill", "@output#decode"], "one after the other"),
    ]:
        assert advice in generates.lab.refusal(names[0], generates.source, *names[1:])


def test_fused_attention_says_how_to_get_a_map_and_that_works(generates):
    lab, name = generates.lab, "transformer.h.2.attn@output.1#prefill"
    for missing in (name, "@output.attentions"):
        assert 'attn_implementation="eager"' in lab.refusal("show", generates.source, missing)
    (lab.folder / "eager").touch()
    generates.read("@input#decode1")  # the next generation has seen the file
    assert torch.equal(generates.read(name), generates.truth["maps"][2])


def test_a_loop_without_a_cache_is_known_by_its_tokens(generates):
    (generates.lab.folder / "uncached").touch()
    generates.read("@input#prefill")
    ids = generates.truth["ids"]
    assert torch.equal(generates.read("@input.input_ids#decode2"), ids[:, :7])
    assert torch.equal(generates.read("@input.input_ids#prefill"), ids[:, :5])
