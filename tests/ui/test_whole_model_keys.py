"""Random keys where jobs fill in a screen: the Map, the Diff, and a tensor's views by layer."""

import os
import random

import numpy as np
import pytest
import token_files
from helpers import write_arrays
from mapped import decoder
from screen import Explorer

SEEDS = range(int(os.environ.get("MONKEYS", "2")))
ENTER, TAB, BACK_TAB, BACK = "\r", "\t", "\x1b[Z", "\x7f"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    arrays = decoder(6, 8, width=64)
    first = write_arrays(folder / "a.safetensors", arrays)
    arrays = {name: array * np.float32(1 + len(name) / 1000) for name, array in arrays.items()}
    return first, write_arrays(folder / "b.safetensors", arrays)


def fumble(ui, seed, keys):
    rng = random.Random(seed)
    for _ in range(30):
        ui.fumble(rng, keys)
    assert ui.status() is None, ui.errors()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_keys_on_the_map(pair, seed):
    with Explorer(*pair[: 2 - seed % 2]) as ui:
        ui.see("9 Map")
        ui.keys("9")
        ui.see("m metric")
        fumble(ui, seed, [*"mmmMMxVVnN+-jjkhllgGy999r{}", ENTER, BACK, BACK])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_keys_on_the_diff(pair, seed):
    tolerances = [f"t{tolerance}\r" for tolerance in ("", "0.04", "1")]
    with Explorer(*pair) as ui:
        ui.see("7 Diff")
        ui.keys("7")
        ui.see("f flat")
        fumble(ui, seed, [*"fffsSjjkhlgGVy777r9", *tolerances, ENTER, BACK, BACK])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_keys_in_the_profile_and_through_the_layers(pair, seed):
    slices = [f":\x15{text}\r" for text in ("", "::2", "1", "0:0")]
    with Explorer(pair[0]) as ui:
        ui.see("Tree")
        ui.find("experts.down_proj")
        ui.keys("Enter", "BTab")
        ui.see("peak")
        fumble(ui, seed, [*"{{}}}aaMnNs+-0hlHLgGJK", *slices, TAB, BACK_TAB, BACK_TAB, ENTER])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_keys_while_tokens_are_read(tmp_path, seed):
    slices = [f":\x15{text}\r" for text in ("", "2:", '" Paris"')]
    with Explorer(token_files.write(tmp_path)) as ui:
        ui.see("Tree")
        ui.find("embed_tokens.weight")
        ui.keys("Enter")
        ui.see("Histogram")
        fumble(ui, seed, [*"jklhgGMnrr", *slices, TAB, TAB, BACK_TAB])
