"""Going to a token in the grid, and taking one as a slice."""

import json

from mock_hub import Hub
from screen import Explorer
from token_files import byte_level, embedding, write


def open_embedding(ui):
    ui.see("Tree")
    ui.find("embed_tokens.weight")
    ui.keys("Enter")
    ui.see("Histogram")


def go(ui, text):
    ui.keys("/")
    ui.type(text)
    ui.keys("Enter")


def test_the_grid_goes_to_a_token(tmp_path):
    with Explorer(write(tmp_path), size=(80, 24)) as ui:
        open_embedding(ui)
        ui.keys("Tab", "Right")
        go(ui, '" Paris"')
        ui.see("[2, 1]")
        go(ui, "Paris")
        ui.see("[3, 1]")
        go(ui, "5, 0")
        ui.see("[5, 0]")
        go(ui, "paris")
        ui.see('nearest: "Paris"')


def test_through_a_slice(tmp_path):
    with Explorer(write(tmp_path), size=(80, 24)) as ui:
        open_embedding(ui)
        ui.keys(":")
        ui.type("3::2")
        ui.keys("Enter", "Tab")
        go(ui, '"]"')
        ui.see("[1, 0]")
        go(ui, " Paris")
        ui.see("is token 2, which this slice does not have")


def test_a_token_as_a_slice(tmp_path):
    with Explorer(write(tmp_path), size=(80, 24)) as ui:
        open_embedding(ui)
        ui.keys(":")
        ui.type('" Paris"')
        ui.keys("Enter")
        ui.see('[" Paris"]', f"{embedding()[2, 0]:.4f}", without=[f"{embedding()[0, 0]:.4f}"])


def test_a_remote_tokenizer_is_fetched_for_a_slice(tmp_path):
    with Hub() as hub:
        hub.publish("org/model", write(tmp_path / "model"))
        with Explorer("hf://org/model", size=(80, 24), env=hub.env(tmp_path)) as ui:
            open_embedding(ui)
            ui.keys(":")
            ui.type('" Paris"')
            ui.keys("Enter")
            ui.see(f"{embedding()[2, 0]:.4f}", without=[f"{embedding()[0, 0]:.4f}"])


def test_a_profile_of_tokens_counts_their_download(tmp_path):
    padded = json.dumps(byte_level()) + " " * (3 << 20)
    with Hub() as hub:
        hub.publish("org/model", write(tmp_path / "model", files={"tokenizer.json": padded}))
        source = "hf://org/model", "--max-download", "2MiB"
        with Explorer(*source, size=(80, 24), env=hub.env(tmp_path)) as ui:
            open_embedding(ui)
            ui.keys("BTab")
            ui.see("peak")
            ui.keys("a")
            ui.see("would download about 3.0")
