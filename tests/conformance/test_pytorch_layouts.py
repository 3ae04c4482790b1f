"""Packages, quantized scripts and checkpoints without collectives, against PyTorch itself."""

import pickle

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from helpers import refusal, report, run, tensors, values
from torch import nn
from torch.ao import quantization
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex
from torch.package import PackageExporter

pytestmark = pytest.mark.filterwarnings("ignore")


def small_net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Linear(16, 4))


def assert_holds(path, state, prefix=""):
    for name, tensor in state.items():
        np.testing.assert_array_equal(values(path, prefix + name), tensor.numpy(), name)


def test_a_package_of_one_model(tmp_path):
    net = small_net()
    with PackageExporter(str(tmp_path / "m.pt")) as package:
        package.extern("torch.**")
        package.save_pickle("net", "net.pkl", net)
        package.save_text("net", "notes.txt", "(dp: no pickle")
    rows = tensors(tmp_path / "m.pt")
    assert set(rows) == set(net.state_dict())
    assert rows["1.running_mean"]["kind"] == "buffer"
    assert_holds(tmp_path / "m.pt", net.state_dict())


def test_a_package_counts_once_what_its_pickles_share(tmp_path):
    net = small_net()
    with PackageExporter(str(tmp_path / "m.pt")) as package:
        package.extern("torch.**")
        package.save_pickle("a.b", "whole.pkl", net)
        package.save_pickle("c", "state", net.state_dict())
    count = sum(tensor.numel() for tensor in net.state_dict().values())
    assert report("summary", tmp_path / "m.pt")["totals"]["params"] == count
    assert_holds(tmp_path / "m.pt", net.state_dict(), "a.b.whole.")
    assert_holds(tmp_path / "m.pt", net.state_dict(), "c.state.")


def test_check_warns_of_what_a_package_imports(tmp_path):
    with PackageExporter(str(tmp_path / "m.pt")) as package:
        package.extern("**")
        package.save_pickle("a", "weights.pkl", {"weight": torch.rand(2)})
        package.save_pickle("b", "other.pkl", {"hook": print})
    assert "print" in run("check", tmp_path / "m.pt", "--strict", status=1).stdout


def test_a_package_of_sources_alone_is_refused_by_name(tmp_path):
    with PackageExporter(str(tmp_path / "m.pt")) as package:
        package.save_source_string("code", "x = 1")
    assert "torch.package" in refusal("summary", tmp_path / "m.pt")


@pytest.mark.parametrize("form", ["scripted", "traced", "frozen"])
def test_quantized_layers_in_torchscript_are_parameters(tmp_path, form):
    torch.manual_seed(0)
    sample = torch.randn(1, 3, 4, 4)
    layers = nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(16, 2)
    net = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub()).eval()
    net.qconfig = quantization.get_default_qconfig(torch.backends.quantized.engine)
    net = quantization.prepare(net)
    net(sample)
    net = quantization.convert(net)
    script = torch.jit.trace(net, sample) if form == "traced" else torch.jit.script(net)
    torch.jit.save(torch.jit.freeze(script) if form == "frozen" else script, tmp_path / "m.pt")
    found = report("summary", tmp_path / "m.pt")
    assert found["totals"]["parameters"] == 108 + 4 + 32 + 2
    for layer in net[1], net[3]:
        want = layer.weight().dequantize().numpy()
        (name,) = (row["path"] for row in found["tensors"] if row["shape"] == list(want.shape))
        np.testing.assert_array_equal(values(tmp_path / "m.pt", name), want)


def test_empty_tensors_are_not_tied(tmp_path):
    empty, meta, array = torch.empty(0), torch.empty(0, device="meta"), np.zeros(0)
    torch.save([empty, empty, meta, meta, array, array], tmp_path / "m.pt")
    assert [row.get("tied_to") for row in tensors(tmp_path / "m.pt").values()] == [None] * 6


class RankWriter(dcp.FileSystemWriter):
    def __init__(self, path, rank):
        super().__init__(path)
        self.own_rank = rank

    def set_up_storage_writer(self, is_coordinator, **kwargs):
        super().set_up_storage_writer(is_coordinator, **{**kwargs, "rank": self.own_rank})


def save_rank(folder, rank, state, rows=None):
    """Saves as that rank would. With `rows`, its `weight` is two rows of that many."""
    dcp.save(state, storage_writer=RankWriter(folder, rank), use_collectives=False, no_dist=True)
    if rows:
        path = folder / f"__{rank}.metadata"
        metadata = pickle.loads(path.read_bytes())
        entry = metadata.state_dict_metadata["weight"]
        corner = torch.Size([2 * rank, 0])
        entry.chunks = [ChunkStorageMetadata(corner, entry.size)]
        entry.size = torch.Size([rows, entry.size[1]])
        place = metadata.storage_data.pop(MetadataIndex("weight", [0, 0]))
        metadata.storage_data[MetadataIndex("weight", corner)] = place
        path.write_bytes(pickle.dumps(metadata))


def test_one_rank_without_collectives(tmp_path):
    state = small_net().state_dict()
    dcp.save(state, checkpoint_id=tmp_path, use_collectives=False, no_dist=True)
    assert set(tensors(tmp_path)) == set(state)
    assert_holds(tmp_path, state)


def test_several_ranks_without_collectives(tmp_path):
    whole = {"weight": torch.randn(6, 5), "bias": torch.randn(6), "late": torch.randn(2)}
    for rank in range(3):
        own = {"weight": whole["weight"][2 * rank : 2 * rank + 2].clone(), "step": 4}
        own["bias"] = whole["bias"] + rank  # the first rank's copy counts
        save_rank(tmp_path, rank, own | ({"late": whole["late"]} if rank == 2 else {}), rows=6)
    assert set(tensors(tmp_path)) == set(whole)
    assert_holds(tmp_path, whole)
    (tmp_path / "__1.metadata").unlink()
    assert "__1.metadata" in run("summary", tmp_path, status=2).stderr
    assert "no data" in run("show", tmp_path, "weight", status=2).stderr


def test_ranks_that_disagree_about_a_name_are_in_doubt(tmp_path):
    for rank in range(2):
        save_rank(tmp_path, rank, {"weight": torch.ones(2 + rank)})
    found = report("summary", tmp_path)
    assert found["totals"]["params"] == 2
    assert "'weight'" in found["doubts"][0]["message"]
