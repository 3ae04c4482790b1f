"""`check` of what PyTorch saves while it trains, and the state of its optimizers by name."""

import pickle

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from helpers import output, refusal, report, run, values
from safetensors.torch import save_file
from torch import nn
from torch._weights_only_unpickler import _get_allowed_globals


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(8, 8)
        self.key = nn.Linear(8, 8)
        self.up = nn.Linear(8, 24)
        self.norm = nn.BatchNorm1d(8)


def trained(groups=lambda net: net.parameters(), kind=torch.optim.AdamW):
    """With gradients that are zero, tiny and huge, as moments may be."""
    torch.manual_seed(0)
    net = nn.ModuleDict({"layers": nn.ModuleList(Block() for _ in range(12))})
    net["head"] = nn.Linear(8, 3)
    optimizer = kind(groups(net), lr=1e-3)
    for i, parameter in enumerate(net.parameters()):
        parameter.grad = torch.randn_like(parameter) * (0, 1e-9, 1, 1e6, 1)[i % 5]
    optimizer.step()
    return net, optimizer


def by_decay(net):
    return [{"params": [p for p in net.parameters() if p.dim() == rank]} for rank in (2, 1)]


def save(folder, net, optimizer, name="optimizer.pt"):
    save_file(net.state_dict(), folder / "model.safetensors")
    torch.save(optimizer.state_dict(), folder / name)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    torch.save(schedule.state_dict(), folder / "scheduler.pt")
    torch.save(torch.amp.GradScaler("cpu").state_dict(), folder / "scaler.pt")
    torch.save({"cpu": torch.get_rng_state()}, folder / "rng_state.pth")


def test_a_sound_checkpoint_passes_without_noise(tmp_path):
    net, optimizer = trained(by_decay)
    save(tmp_path, net, optimizer)
    result = report("check", tmp_path, "--strict")
    assert result["checked"] == len(net.state_dict()) + 3 * len(optimizer.state) + 1
    assert result["training_state"] == [
        "optimizer.pt",
        "rng_state.pth",
        "scaler.pt",
        "scheduler.pt",
    ]
    assert "doubts" not in result


@pytest.mark.parametrize("name", ["optimizer.pt", "optimizer.bin"])
def test_a_poisoned_optimizer(tmp_path, name):
    net, optimizer = trained(by_decay)
    optimizer.state[net.head.weight]["exp_avg_sq"][1, 2] = torch.inf
    save(tmp_path, net, optimizer, name)
    assert output("check", tmp_path, status=1).splitlines()[0] == (
        f"error    {name}: state.36.exp_avg_sq[1, 2]  1 Inf in 24 values; the state of head.weight"
    )


@pytest.mark.parametrize(
    ("groups", "one_file", "certain"),
    [
        (by_decay, False, ("up.weight", "up.bias", "head.weight", "head.bias")),
        (lambda net: net.named_parameters(), False, ""),
        (lambda net: net.parameters(), True, ""),
        (
            lambda net: [{"params": p} for p in net.parameters()][::-1],
            True,
            ("head.weight", "head.bias"),
        ),
    ],
)
def test_a_parameter_is_named_only_where_it_is_certain(tmp_path, groups, one_file, certain):
    net, optimizer = trained(groups)
    for state in optimizer.state.values():
        state["exp_avg"].view(-1)[0] = torch.nan
    if one_file:
        saved = {"state_dict": net.state_dict(), "optimizer_states": [optimizer.state_dict()]}
        torch.save(saved, tmp_path / "last.ckpt")
    else:
        save(tmp_path, net, optimizer)
    prefix = "state_dict." if one_file else ""
    names = {parameter: name for name, parameter in net.named_parameters()}
    numbered = [names[p] for group in optimizer.param_groups for p in group["params"]]
    found = report("check", tmp_path, status=1)["findings"]
    assert {int(row["path"].split(".")[-2]): row.get("parameter") for row in found} == {
        number: prefix + name if name.endswith(certain) else None
        for number, name in enumerate(numbered)
    }


def test_settings_that_a_run_cannot_go_on_with(tmp_path):
    net, optimizer = trained(kind=torch.optim.Adamax)
    optimizer.param_groups[0]["lr"] = torch.nan
    save(tmp_path, net, optimizer)
    torch.save(torch.amp.GradScaler("cpu", init_scale=0.0).state_dict(), tmp_path / "scaler.pt")
    found = report("check", tmp_path, status=1)["findings"]
    assert [(row["rule"], row["file"], row["path"]) for row in found] == [
        ("setting", "optimizer.pt", "param_groups.0.lr"),
        ("setting", "scaler.pt", "scale"),
        ("setting", "scheduler.pt", "_last_lr.0"),
    ]


def test_an_optimizer_that_was_cut_short(tmp_path):
    save(tmp_path, *trained())
    path = tmp_path / "optimizer.pt"
    path.write_bytes(path.read_bytes()[:5000])
    (found,) = report("check", tmp_path, status=1)["findings"]
    assert (found["rule"], found["file"]) == ("damage", "optimizer.pt")
    assert "1 file left out" in output("check", tmp_path, status=1)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
def test_stacked_experts_in_any_order_of_storage(tmp_path, order):
    torch.manual_seed(0)
    experts = torch.randn(8, 300, 500).permute(order).contiguous().permute(order)
    experts[5] *= 50
    experts[2, 17, 400] = torch.nan
    torch.save({"mlp.experts.up_proj": experts}, tmp_path / "m.pt")
    found = report("check", tmp_path / "m.pt", status=1)["findings"]
    assert [(row["rule"], row["index"]) for row in found] == [
        ("nan", [2, 17, 400]),
        ("scale", [5, 0, 0]),
    ]


def test_all_that_torch_load_allows_is_allowed(tmp_path):
    parts = (name.rpartition(".") for name in _get_allowed_globals())
    names = "".join(f"c{module}\n{name}\n0" for module, _, name in parts)
    (tmp_path / "m.pt").write_bytes(b"\x80\x02" + names.encode() + b"}.")
    run("check", tmp_path / "m.pt", "--strict")


@pytest.mark.filterwarnings("ignore")
def test_the_imports_of_each_way_to_save(tmp_path):
    net = nn.Sequential(nn.Linear(8, 8), nn.ReLU())
    torch.save(net.state_dict(), tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.jit.save(torch.jit.script(net), tmp_path / "script.pt")
    dcp.save({"net": net.state_dict(), "step": 3}, checkpoint_id=tmp_path / "dcp", no_dist=True)
    for name in "legacy.pt", "script.pt", "dcp":
        assert report("check", tmp_path / name)["findings"] == [], name
    torch.save(net, tmp_path / "whole.pt")
    (found,) = report("check", tmp_path / "whole.pt")["findings"]
    refused = torch.serialization.get_unsafe_globals_in_checkpoint(tmp_path / "whole.pt")
    assert len(refused) == 3
    assert all(name in found["message"] for name in [*refused, "weights_only=False"])
    dcp.save({"net": net.state_dict(), "hook": len}, checkpoint_id=tmp_path / "hook", no_dist=True)
    assert "len" in report("check", tmp_path / "hook")["findings"][0]["message"]
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(net.state_dict()))
    assert "torch.storage._load_from_bytes" in output("check", tmp_path / "plain.pkl")


def moments(net, optimizer, prefix=""):
    return {
        f"{prefix}{name}@exp_avg": optimizer.state[parameter]["exp_avg"].numpy()
        for name, parameter in net.named_parameters()
    }


def assert_states(source, expected, *arguments):
    rows = report("stats", source, "*@exp_avg", *arguments)["tensors"]
    assert {row["path"] for row in rows} == expected.keys()
    for row in rows:
        assert row["max"] == pytest.approx(expected[row["path"]].max())
    name = list(expected)[-2]
    np.testing.assert_array_equal(values(source, f"{name}[1:]", *arguments), expected[name][1:])


def test_state_in_the_checkpoint_itself(tmp_path):
    net, optimizer = trained()
    torch.save({"model": net.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "a.pt")
    assert_states(tmp_path / "a.pt", moments(net, optimizer, "model."))
    assert refusal("show", tmp_path / "a.pt", "model.head.bias@grad").endswith(
        "has no @grad; it has @step, @exp_avg, @exp_avg_sq"
    )
    assert "name one" in refusal("show", tmp_path / "a.pt", "model.head@exp_avg")


def test_only_what_is_certain_has_a_name(tmp_path):
    net, optimizer = trained(by_decay)
    save(tmp_path, net, optimizer)
    every = moments(net, optimizer)
    certain = {name: every[name] for name in every if ".up." in name or "head." in name}
    assert_states(tmp_path, certain)
    assert f"left out: {len(every) - len(certain)} " in run("stats", tmp_path, "*@exp_avg").stderr
    assert "no optimizer state can be matched" in refusal(
        "show", tmp_path, "layers.0.key.weight@exp_avg"
    )


def test_each_step_has_the_state_of_its_own_number(tmp_path):
    net, optimizer = trained()
    expected = {}
    for step in (100, 200):
        optimizer.step()
        torch.save(net.state_dict(), tmp_path / f"model_{step}.pt")
        torch.save(optimizer.state_dict(), tmp_path / f"optimizer_{step}.pt")
        expected[step] = {name: array.copy() for name, array in moments(net, optimizer).items()}
    assert_states(tmp_path, expected[200])
    assert_states(tmp_path, expected[100], "--step", 100)
