"""Tokens against the tokenizers library, and `check` against what transformers leaves."""

import ast
import inspect
import re
import textwrap

import pytest
import token_files
import torch
from converted import tiny
from downloads import download
from helpers import report, values
from screen import Explorer
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from watched import Lab
from watched_torch import Program

TEXT = [inspect.getsource(textwrap), "naïve café 日本語 🙂\t\x01 \"'\\ [a, b]" * 20]
SIZE = 700


def byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    return tokenizer, trainers.BpeTrainer(vocab_size=SIZE, initial_alphabet=alphabet)


def metaspace():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    return tokenizer, trainers.BpeTrainer(vocab_size=SIZE, max_token_length=12)


def unigram():
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="never")
    return tokenizer, trainers.UnigramTrainer(vocab_size=SIZE)


def word_piece():
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece(cleanup=False)
    return tokenizer, trainers.WordPieceTrainer(vocab_size=SIZE)


def trained(kind):
    tokenizer, trainer = kind()
    tokenizer.train_from_iterator(TEXT, trainer)
    tokenizer.add_special_tokens(["<|end|>"])
    return tokenizer


def bytes_of(label):
    """A label is a Python literal, but that \\x stands for a byte."""
    parts = re.findall(r"\\x..|\\u....|\\.|.", label[1:-1], re.DOTALL)
    return b"".join(
        bytes.fromhex(part[2:]) if part[:2] == r"\x" else ast.literal_eval(f'"{part}"').encode()
        for part in parts
    )


def assert_labels(folder, tokenizer):
    size = tokenizer.get_vocab_size()
    token_files.write(folder, table=token_files.embedding(size), files={"tokenizer.json": None})
    tokenizer.save(str(folder / "tokenizer.json"))
    top = report("show", folder, "model.embed_tokens.weight[:, 0]", "--top", size)["top"]
    assert len(top) == size
    for entry in top:
        expected = tokenizer.decode(entry["index"][:1], skip_special_tokens=False)
        assert bytes_of(entry["label"]).decode(errors="replace") == expected, entry


@pytest.mark.parametrize("kind", [byte_level, metaspace, unigram, word_piece])
def test_every_label_is_what_the_library_decodes(tmp_path, kind):
    assert_labels(tmp_path, trained(kind))


def test_a_real_embedding():
    from transformers import AutoModel

    names = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    folder = download("openai-community/gpt2", *names)
    (number,) = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(" Paris").ids
    expected = AutoModel.from_pretrained(folder).wte.weight[number]
    assert torch.equal(torch.from_numpy(values(folder, 'wte.weight[" Paris"]')), expected)


@pytest.mark.parametrize(
    ("repository", "more"),
    [
        ("openai-community/gpt2", ["generation_config.json"]),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", ["generation_config.json"]),
        ("openai/whisper-tiny", ["generation_config.json", "added_tokens.json"]),
        ("sentence-transformers/all-MiniLM-L6-v2", ["special_tokens_map.json"]),
    ],
)
def test_healthy_models_raise_no_alarm(repository, more):
    names = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    assert token_findings(download(repository, *names, *more)) == []


def token_findings(folder):
    findings = report("check", folder)["findings"]
    return [item["message"] for item in findings if "token" in item["rule"] + item["message"]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_resized_embedding_before_and_after_training(tmp_path, dtype):
    tokenizer = trained(byte_level)
    model = tiny("llama", vocab_size=tokenizer.get_vocab_size()).to(dtype)
    tokenizer.add_tokens(["kinase"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    model.save_pretrained(tmp_path)
    assert ["resize the embedding" in text for text in token_findings(tmp_path)] == [True]

    model.resize_token_embeddings(tokenizer.get_vocab_size())
    model.save_pretrained(tmp_path)
    assert ['never trained: "kinase"' in text for text in token_findings(tmp_path)] == [True]

    ids = torch.tensor([tokenizer.encode("a kinase is a kinase").ids])
    model(ids, labels=ids).loss.backward()
    torch.optim.Adam(model.parameters(), lr=1e-3).step()
    model.save_pretrained(tmp_path)
    assert token_findings(tmp_path) == []


RUNS = """
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained({name!r})
optimizer = torch.optim.SGD(model.parameters(), lr=0)
for step in steps():
    model(torch.tensor([[1, 2, 3]])).logits.sum().backward()
    optimizer.step()
"""


def test_a_live_model_has_the_tokens_of_its_folder(tmp_path):
    tokenizer = trained(byte_level)
    model = tiny("llama", vocab_size=tokenizer.get_vocab_size())
    model.save_pretrained(tmp_path)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (number,) = tokenizer.encode(" the").ids
    with Lab() as lab:
        program = Program(lab, RUNS.format(name=str(tmp_path)))
        program.running()
        row = lab.values(program.source, 'model.embed_tokens.weight[" the"]')
        logit = lab.values(program.source, 'lm_head@output[0, -1, " the"]')
        with Explorer("attach", env={"XDG_RUNTIME_DIR": lab.folder}) as ui:
            ui.see("running")
            ui.keys("8", "R")  # a recording is a new model
            ui.see("recorded")
            ui.type("1/embed_tokens.weight\r\r")
            ui.see("Histogram")
            ui.type("\t/ the\r")
            ui.see('" the"', f"[{number}, 0]")
        program.finish()
    assert row.tolist() == model.model.embed_tokens.weight[number].tolist()
    expected = model(torch.tensor([[1, 2, 3]])).logits[0, -1, number].item()
    assert logit == pytest.approx(expected, abs=1e-4)
