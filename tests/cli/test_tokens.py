"""Tokens by their text, and the rules of `check` for a tokenizer."""

import json
import shutil

import numpy as np
import pytest
from helpers import capped, output, refusal, report, values
from mock_hub import Hub
from servers import Server, clean_env
from token_files import BYTE_LEVEL, GGUF_PIECES, added, byte_level, embedding, write, write_gguf

TABLE = "model.embed_tokens.weight"
METASPACE = {'" Paris"': 2, '"Paris"': 3, r'"\n"': 4, '"<0x41>"': 5, '"A"': 6, '"  "': 7}
BYTES = {
    **{'" Paris"': 2, "' Paris'": 2, '"ĠParis"': 2, '"Paris"': 3, '"</s>"': 1, r'"\n"': 4},
    **{'"]"': 5, '","': 6, r'"\""': 7, "'\"'": 7, '"é"': 8, r'"\u00e9"': 8, r'"\xe6\x97"': 9},
    **{'" "': 10, r'"\t"': 11, r'"\x80"': 12, r'"\\"': 13},
}
IDS = {
    "byte_level": BYTES,
    "metaspace": METASPACE,
    "unigram": METASPACE,
    "vocab_json": {'" Paris"': 2, '"<new>"': 14},
    "vocab_txt": {'"paris"': 2, '"##ing"': 3},
}


def assert_row(source, tensor, token, number, rows=16):
    assert np.array_equal(values(source, f"{tensor}[{token}]"), embedding(rows)[number]), token


@pytest.mark.parametrize("kind", IDS)
def test_a_token_takes_its_row(tmp_path, kind):
    write(tmp_path, kind)
    for token, number in IDS[kind].items():
        assert_row(tmp_path, TABLE, token, number)


def test_the_head_a_named_file_and_other_indices(tmp_path):
    taken = values(write(tmp_path) / "model.safetensors", 'lm_head.weight[",", 2:5]')
    assert np.array_equal(taken, 2 * embedding()[6, 2:5])


@pytest.mark.parametrize(
    ("model", "pieces", "ids"),
    [
        ("llama", GGUF_PIECES, {'" Paris"': 2, r'"\n"': 3}),
        ("gpt2", [("ĠParis", 1), ("Ġé", 4), ("Ã©", 1)], {'" Paris"': 0, '"Ġé"': 1, '"é"': 2}),
        ("bert", [("[CLS]", 3), ("▁paris", 1), ("ing", 1)], {'"paris"': 1, '"##ing"': 2}),
    ],
)
def test_gguf(tmp_path, model, pieces, ids):
    pieces = pieces + [(f"more{i}", 1) for i in range(100)]  # a list that is read on demand
    path = write_gguf(tmp_path / "m.gguf", model, pieces)
    for token, number in ids.items():
        assert_row(path, "token_embd.weight", token, number, len(pieces))


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_inside_an_archive(tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "m", kind, write(tmp_path / "in/model").parent)
    assert_row(archive, TABLE, '" Paris"', 2)


def test_each_text_encoder_of_a_pipeline_has_its_own(tmp_path):
    index = {}
    for suffix, kind in [("", "byte_level"), ("_2", "vocab_txt")]:
        folder = write(tmp_path / f"text_encoder{suffix}", kind)
        (tmp_path / f"tokenizer{suffix}").mkdir()
        for file in [*folder.glob("tokenizer*"), *folder.glob("vocab*")]:
            file.rename(tmp_path / f"tokenizer{suffix}" / file.name)
        index[folder.name] = ["transformers", "LlamaModel"]
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    assert_row(tmp_path, f"text_encoder.{TABLE}", '"Paris"', 3)
    assert_row(tmp_path, f"text_encoder_2.{TABLE}", '"paris"', 2)
    assert_row(tmp_path / "text_encoder_2", TABLE, '"paris"', 2)


@pytest.mark.parametrize(
    ("token", "message"),
    [
        ('"paris"', '"paris" is not one token; nearest: "Paris", " Paris"'),
        ('" Prais"', 'nearest: " Paris"'),
        ('" Parisian life"', 'nearest: " Paris"'),
        ('"Paris', "a quote is not closed"),
        ('"a"b', "text follows the token's closing quote"),
        (r'"\q"', "a backslash starts"),
    ],
)
def test_what_is_no_token(tmp_path, token, message):
    assert message in refusal("show", write(tmp_path), f"{TABLE}[{token}]")


def test_no_tokenizer_and_one_of_another_size(tmp_path):
    none = write(tmp_path / "none", files={"tokenizer.json": None})
    assert "no tokenizer" in refusal("show", none, f'{TABLE}["Paris"]')
    short = write(tmp_path / "short", table=embedding(8))
    assert "too few to be the 14 of" in refusal("show", short, f'{TABLE}["Paris"]')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(byte_level())[:-20], "the JSON ends early"),
        ("[]", "bad JSON"),
        ("{}", "it lists no tokens"),
        ('{"version": , "model": {}}', "bad JSON"),
        ('{"model": {"vocab": {"a": "b"}}}', "bad JSON"),
        ('{"model": {"vocab": [5]}}', "bad JSON"),
        ('{"model": {"vocab": {"a": -1}}}', "outside the limit of 4,000,000 tokens"),
        ('{"model": {"vocab": {"a": 99999999999}}}', "outside the limit of 4,000,000 tokens"),
        ('{"added_tokens": [{"id": 1}]}', "lacks its id or its content"),
    ],
)
def test_a_damaged_tokenizer_stops_only_what_needs_it(tmp_path, text, message):
    write(tmp_path, files={"tokenizer.json": text})
    line = refusal("show", tmp_path, f'{TABLE}["a"]', preexec_fn=capped)
    assert message in line and "tokenizer.json" in line
    assert_row(tmp_path, TABLE, 3, 3)
    ((rule, told),) = findings(tmp_path)
    assert rule == "unchecked" and message in told


def test_a_remote_tokenizer_is_fetched_only_when_needed(tmp_path):
    folder = write(tmp_path / "model", files={"tokenizer.json": byte_level("a", "b", "c")})
    with Hub() as hub:
        hub.publish("org/model", folder)
        env = hub.env(tmp_path)
        for command in ("summary", "info", "stats"):
            output(command, "hf://org/model", env=env)
        assert not [request for request in hub.requests if "tokenizer" in request.path]
        wanted = f'{TABLE}[" Paris"]'
        assert output("show", "hf://org/model", wanted, env=env) == output("show", folder, wanted)
        remote = findings("hf://org/model", env=env)
        assert remote == findings(folder) and remote[0][0] == "token_count"


@pytest.mark.parametrize("name", ["model/", "model/model.safetensors"])
def test_over_http(tmp_path, name):
    folder, wanted = write(tmp_path / "model"), f'{TABLE}[" Paris"]'
    with Server(tmp_path) as server:
        remote = output("show", server.url(name), wanted, env=clean_env(tmp_path))
    assert remote == output("show", folder, wanted)


def findings(source, status=0, **options):
    found = report("check", source, status=status, **options)["findings"]
    return [(finding["rule"], finding["message"]) for finding in found]


def test_more_tokens_than_rows(tmp_path):
    more = write(tmp_path / "more", files={"tokenizer.json": byte_level("a", "b", "<tool>")})
    assert findings(more) == [
        (
            "token_count",
            '16 rows, but tokenizer.json has 17 tokens: none for "<tool>" (16); '
            "resize the embedding",
        )
    ]
    ((rule, message),) = findings(write(tmp_path / "other", table=embedding(8)), status=1)
    assert rule == "token_count" and "and 3 more; it may be another model's" in message


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (
            {"generation_config.json": {"eos_token_id": 0}},
            {"eos_token_id": 1},
            'eos_token is "</s>" (1) in tokenizer_config.json, but "<s>" (0) in '
            "generation_config.json, so generation may not stop",
        ),
        ({"generation_config.json": None}, {"eos_token_id": [4, 5]}, '"]" (5) in config.json'),
        ({"generation_config.json": None}, {"bos_token_id": 1}, 'bos_token is "<s>" (0) in'),
        ({"special_tokens_map.json": {"eos_token": "<s>"}}, {}, '"<s>" in special_tokens_map.json'),
        ({"tokenizer_config.json": {"pad_token": "<pad>"}}, {}, "tokenizer.json has no such token"),
        ({}, {"pad_token_id": 16}, "pad_token_id is 16, but the model has only 16 tokens"),
        (
            {"tokenizer_config.json": {"added_tokens_decoder": {"1": added(1, "<end>")}}},
            {},
            'token 1 is "</s>" in tokenizer.json, but "<end>" in tokenizer_config.json',
        ),
    ],
)
def test_special_tokens_that_files_disagree_on(tmp_path, files, settings, message):
    ((rule, told),) = findings(write(tmp_path, files=files, **settings))
    assert rule == "special_token" and message in told


def test_a_special_token_past_the_end_of_a_gguf_file(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", "llama", GGUF_PIECES, eos_token_id=5)
    assert ("special_token", "eos_token_id is 5, but the model has only 5 tokens") in findings(path)
    write_gguf(path, "llama", GGUF_PIECES, eos_token_id=1, padding_token_id=2**32 - 1)
    assert findings(path) == []


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({}, {"eos_token_id": 0, "bos_token_id": 1, "pad_token_id": -1}),  # generation's decide
        ({"tokenizer_config.json": {"pad_token": "</s>", "bos_token": None}}, {"pad_token_id": 0}),
        ({"tokenizer.json": byte_level("a", "b", "<image_soft_token>")}, {}),
        ({"generation_config.json": None}, {"architectures": ["LlamaModel"], "eos_token_id": 5}),
    ],
)
def test_what_healthy_models_have(tmp_path, files, settings):
    assert findings(write(tmp_path, files=files, **settings)) == []


LEARNED = BYTE_LEVEL + [f"word{i}" for i in range(600 - len(BYTE_LEVEL))]


def resized(folder, tokens, rows, template=""):
    files = {"tokenizer.json": byte_level(*tokens, pieces=LEARNED), "chat_template.jinja": template}
    table = np.vstack([embedding(600), *rows]).astype(np.float32)
    return findings(write(folder, table=table, files=files))


def test_added_tokens_that_were_never_trained(tmp_path):
    zero, mean, other = np.zeros(8), embedding(600).mean(0), np.linspace(-1, 1, 8)
    assert resized(tmp_path, ["fine", "<tool>", "kinase"], [other, mean, mean]) == [
        (
            "untrained_token",
            '2 added tokens never trained: "<tool>" (601), "kinase" (602); '
            "their rows are the mean of the older rows",
        )
    ]
    ((_, message),) = resized(tmp_path, ["<turn>", "<never>"], [zero, zero], "{{ '<turn>' }}")
    assert message == '1 added token never trained: "<turn>" (600); its row is zero'
    ((_, message),) = resized(tmp_path, ["kinase"], [other, other])
    assert message.endswith("its row is the same as the unused rows at the end")


def test_reserved_and_briefly_trained_tokens_are_left_alone(tmp_path):
    mean = embedding(600).mean(0)
    tokens = ["<|reserved_special_token_0|>", "<unused1>", "kinase"]
    assert resized(tmp_path, tokens, [np.zeros(8), mean, mean + 0.01]) == []


def test_a_list_of_word_counts_labels_no_rows(tmp_path):
    folder = write(tmp_path, "vocab_txt", files={"vocab.txt": "the 912\nparis 31\n"})
    assert "counts of words" in refusal("show", folder, 'model.embed_tokens.weight["the 912"]')
    assert "paris" not in output("show", folder, "model.embed_tokens.weight[1]", "--top", "3")
