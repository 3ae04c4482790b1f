"""Headers and indexes are scanned through a buffer, whose end may fall inside any token."""

import json
import struct

import pytest
from helpers import report

BUFFER_BYTES = 512 << 10
ENTRY = {"dtype": "U8", "shape": [123456789, 0, 123, 7], "data_offsets": [0, 0]}
NAME = 'a."quoted" é.weight'
STYLES = {"compact": {"separators": (",", ":")}, "indented": {"indent": 1}}


@pytest.mark.parametrize("style", STYLES)
def test_an_entry_across_the_end_of_the_buffer(tmp_path, style):
    entry = json.dumps({NAME: ENTRY, "last": ENTRY}, **STYLES[style])[1:]
    path = tmp_path / "m.safetensors"
    for before in range(len(entry) // 2 + 2):
        text = ("{".ljust(BUFFER_BYTES - before) + entry).encode()
        path.write_bytes(struct.pack("<Q", len(text)) + text)
        shapes = {t["path"]: t["shape"] for t in report("summary", path)["tensors"]}
        assert shapes == {NAME: ENTRY["shape"], "last": ENTRY["shape"]}, before


def test_numbers_of_every_length(tmp_path):
    sizes = [int("918273645546"[:length]) for length in range(1, 13)]
    header = {f"t{size}": {**ENTRY, "shape": [0, size]} for size in sizes}
    text = json.dumps(header, separators=(",", ":")).encode()
    path = tmp_path / "m.safetensors"
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    assert [t["shape"][1] for t in report("summary", path)["tensors"]] == sizes
