"""What the agent reads inside a real llama-server, against NumPy and the `gguf` package."""

import concurrent.futures

import numpy as np
import pytest
import tiny_llama
from llama_server import Server
from watched import frame, until

IDS = [1, 50, 60, 70, 80, 90]
EXACT = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
SENT = {"f32": "f4", "f16": "f2", "i32": "i4", "i64": "i8"}


def whole(wire, name):
    shape = wire.ask("stats", tensor=name)["shape"]
    reply = wire.ask("window", tensor=name, ranges=[[0, size, 1] for size in shape])
    return np.frombuffer(wire.data, SENT[reply["dtype"]]).reshape(shape)


def captured(lab, server, names, prompt):
    """The values by name, and the server's answer to `prompt()`."""
    wire, other = lab.wire(server.pid), lab.wire(server.pid)
    wire.send(frame({"op": "capture", "tensors": names, "together": True, "timeout": 600}))
    until(lambda: other.status()["capturing"])
    answer = prompt()
    paths = [tensor["path"] for tensor in wire.reply()["document"]["tensors"]]
    return {path: whole(wire, path) for path in paths}, answer


def outcome(answer):
    return answer["tokens"], answer["completion_probabilities"]


def test_values_are_those_of_the_forward_pass_and_taking_them_changes_nothing(lab):
    weights = tiny_llama.write(lab.folder / "m.gguf", tiny_llama.random_weights())
    server = Server(lab, "m.gguf", *EXACT)

    def prompt():
        return server.complete(IDS, 4, n_probs=5)

    undisturbed = outcome(prompt())
    found, answer = captured(lab, server, ["*@output#prefill", "@input.*"], prompt)
    assert outcome(answer) == undisturbed and found["@input.input_ids"].tolist() == IDS
    expected = tiny_llama.forward(weights, IDS)
    assert {name for name in found if "@output" in name} == {
        f"{path}@output#prefill" for path in expected
    }
    for path, values in expected.items():
        ours = found[f"{path}@output#prefill"]
        assert len(ours) in (1, len(IDS))
        np.testing.assert_allclose(ours, values[-len(ours) :], atol=2e-4, err_msg=path)

    # Every node, so that no ops are fused; and views, which are gathered by their strides.
    found, answer = captured(lab, server, ["*-*@output#decode2", "Qcur-0:2@output"], prompt)
    assert outcome(answer) == undisturbed
    query = tiny_llama.forward(weights, IDS + answer["tokens"][:2])["blk.0.attn_q"]
    turned = tiny_llama.rotated(query.reshape(len(query), tiny_llama.HEADS, -1))[-1]
    np.testing.assert_allclose(found["Qcur-0:2@output"], turned, atol=2e-4)
    permuted = next(one for name, one in found.items() if name.startswith("Qcur-0 (view) (perm"))
    assert np.array_equal(permuted[:, 0], found["Qcur-0:2@output"])

    # The masks' -Inf is no fault.
    wire = lab.wire(server.pid)
    wire.ask("arm", on=True)
    assert outcome(prompt()) == undisturbed and wire.status()["fault"] is None

    # Two for each weight of a matrix, and attention's two products over the whole cache.
    matrices = sum(one.size for one in weights.values() if one.ndim == 2)
    attention = tiny_llama.LAYERS * 2 * tiny_llama.WIDTH * 256
    ops = lab.report("graph", server.source)["ops"]
    assert sum(op["flops"] for op in ops if op["type"] == "MUL_MAT") == 2 * (matrices + attention)


def test_weights_of_a_split_and_quantized_model_are_the_files(lab):
    kinds = ("Q4_0", "Q8_0", "F16", "BF16", "Q5_1")
    path = lab.folder / "m.gguf"
    weights = tiny_llama.write(path, tiny_llama.random_weights(), kinds, split_max_tensors=12)
    first = "m-00001-of-00003.gguf"
    server = Server(lab, first, "--no-warmup")
    rows = lab.stats(server.source)
    assert rows.keys() == weights.keys()
    assert "no difference" in lab.run("diff", server.source, lab.folder / first).stdout
    live, saved = (lab.run("info", one).stdout for one in (server.source, lab.folder / first))
    assert live.splitlines()[:2] == saved.splitlines()[:2], "the overview, with the commonest type"
    for name, values in weights.items():
        centred = values.astype("f8") - values.mean(dtype="f8")
        expected = {"min": values.min(), "max": values.max(), "std": centred.std(ddof=1)}
        expected["kurtosis"] = (centred**4).mean() / (centred**2).mean() ** 2
        assert {key: rows[name][key] for key in expected} == pytest.approx(expected, 1e-6), name
    for name in ["token_embd.weight", *(f"blk.2.attn_{part}.weight" for part in "qkv")]:
        assert np.array_equal(
            lab.values(server.source, f"{name}[3::7, 5::9]"), weights[name][3::7, 5::9]
        )


def test_a_nan_in_a_weight_stops_the_server_at_its_op(lab):
    weights = tiny_llama.random_weights()
    weights["blk.1.ffn_up.weight"][17, 3] = np.nan
    tiny_llama.write(lab.folder / "m.gguf", weights)
    server = Server(lab, "m.gguf")
    wire = lab.wire(server.pid)
    wire.ask("subscribe")
    wire.ask("arm", on=True)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(server.complete, IDS)
        try:
            fault = wire.event("paused")["status"]["fault"]
            output = lab.values(server.source, "@fault:output")
        finally:
            server.child.kill()
    assert (fault["op"], fault["module"]) == ("MUL_MAT", "blk.1.ffn_up")
    assert fault["origin"] == "the weight blk.1.ffn_up.weight"
    assert np.argwhere(np.isnan(output)).tolist() == [[row, 17] for row in range(len(IDS))]
