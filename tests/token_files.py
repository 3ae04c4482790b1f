"""Small models with a tokenizer of each kind, for tests without the tokenizers library."""

import json
import struct

import checkpoints
import numpy as np
from helpers import write_arrays

BYTE_LEVEL = ["<s>", "</s>", "ĠParis", "Paris", "Ċ", "]", ",", '"', "Ã©", "æĹ", "Ġ", "ĉ", "Ģ", "\\"]
METASPACE = ["<s>", "</s>", "▁Paris", "Paris", "<0x0A>", "<0x41>", "A", "▁▁"]
WORD_PIECES = ["[PAD]", "[CLS]", "paris", "##ing"]
GGUF_PIECES = [("<s>", 3), ("</s>", 3), ("▁Paris", 1), ("<0x0A>", 6), ("[PAD4]", 5)]


def ids(pieces):
    return {piece: number for number, piece in enumerate(pieces)}


def added(number, content, special=True):
    return {"id": number, "content": content, "special": special}


def byte_level(*more, pieces=BYTE_LEVEL):
    """`more` are added tokens, which are special if they are tags."""
    tail = [added(len(pieces) + i, text, text.startswith("<")) for i, text in enumerate(more)]
    return {
        "added_tokens": [added(0, "<s>"), added(1, "</s>"), *tail],
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": ids(pieces), "merges": [["Ġ", "Paris"], ["]", '"']]},
    }


FALLBACK = [{"type": "Replace", "pattern": {"String": "▁"}}, {"type": "ByteFallback"}]
SETTINGS = {
    "tokenizer_config.json": {"bos_token": "<s>", "eos_token": {"content": "</s>"}},
    "generation_config.json": {"bos_token_id": 0, "eos_token_id": [4, 1]},
}
KINDS = {
    "byte_level": {"tokenizer.json": byte_level(), **SETTINGS},
    "metaspace": {
        "tokenizer.json": {
            "model": {"vocab": ids(METASPACE)},
            "decoder": {"type": "Sequence", "decoders": FALLBACK},
        }
    },
    "unigram": {
        "tokenizer.json": {
            "pre_tokenizer": {"type": "Metaspace"},
            "model": {"vocab": [[piece, -1.5] for piece in METASPACE], "byte_fallback": True},
        }
    },
    "vocab_json": {"vocab.json": ids(BYTE_LEVEL), "added_tokens.json": {"<new>": 14}},
    "vocab_txt": {"vocab.txt": "\r\n".join(WORD_PIECES) + "\r\n"},
}


def embedding(rows=16, width=checkpoints.WIDTH):
    return np.random.default_rng(0).standard_normal((rows, width), np.float32) + np.float32(0.3)


def write(folder, kind="byte_level", table=None, files=None, **settings):
    """A Llama whose head is twice its embedding. `files` replace those of the kind."""
    table = embedding() if table is None else table
    rng = np.random.default_rng(1)
    shapes = {"model.norm.weight": (checkpoints.WIDTH,)} | checkpoints.layer(0)
    shapes |= checkpoints.dense(0)
    arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    arrays |= {"model.embed_tokens.weight": table, "lm_head.weight": 2 * embedding(len(table))}
    checkpoints.write(folder, vocab_size=len(table), **settings)
    write_arrays(folder / "model.safetensors", arrays)
    for name, content in (KINDS[kind] | (files or {})).items():
        if content is not None:
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            (folder / name).write_bytes(text.encode())
    return folder


def write_gguf(path, model, pieces, **special_ids):
    """`pieces` are pairs of a token and its type. It has an embedding and one layer's query."""

    def string(text):
        return struct.pack("<Q", len(text.encode())) + text.encode()

    def key(name, kind, data):
        return string(name) + struct.pack("<I", kind) + data

    texts = b"".join(string(piece) for piece, _ in pieces)
    kinds = b"".join(struct.pack("<i", kind) for _, kind in pieces)
    keys = [
        key("general.architecture", 8, string("llama")),
        key("tokenizer.ggml.model", 8, string(model)),
        key("tokenizer.ggml.tokens", 9, struct.pack("<IQ", 8, len(pieces)) + texts),
        key("tokenizer.ggml.token_type", 9, struct.pack("<IQ", 5, len(pieces)) + kinds),
    ]
    for name, number in special_ids.items():
        keys.append(key(f"tokenizer.ggml.{name}", 4, struct.pack("<I", number)))
    table = embedding(len(pieces))
    header = b"GGUF" + struct.pack("<IQQ", 3, 2, len(keys)) + b"".join(keys)
    header += string("token_embd.weight") + struct.pack("<IQQIQ", 2, 8, len(table), 0, 0)
    header += string("blk.0.attn_q.weight") + struct.pack("<IQQIQ", 2, 8, 8, 0, table.nbytes)
    path.write_bytes(header + bytes(-len(header) % 32) + table.tobytes() + embedding(8).tobytes())
    return path
