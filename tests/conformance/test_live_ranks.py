"""Two ranks under torchrun, on gloo over loopback: first DDP, then FSDP2."""

import json
import socket

import numpy as np
import pytest
import torch
from watched_torch import record, sample

RANKS = """
import gc, os, time, torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
for kind in ("ddp", "fsdp"):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
    if kind == "fsdp":
        mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
        fully_shard(model[0], mesh=mesh), fully_shard(model, mesh=mesh)
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    torch.manual_seed(dist.get_rank())
    x, done, count = torch.randn(3, 4), torch.zeros(1), 0
    while not done:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        time.sleep(0.005 * dist.get_rank())
        done += os.path.exists(kind)
        dist.all_reduce(done)
        count += 1
        if count == 3 and dist.get_rank() == 0:
            print(kind)
    del model, optimizer
    gc.collect()
dist.destroy_process_group()
"""


def test_two_ranks(lab):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1))
    for rank in range(2):
        torch.manual_seed(rank)
        (model(torch.randn(3, 4)).sum() / 2).backward()
    torch.save(model.state_dict(), lab.folder / "truth.pt")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    options += ["-m", "tenscope", "--break-on-nan", lab.write(RANKS)]
    launcher = lab.python("-m", "torch.distributed.run", *options, GLOO_SOCKET_IFNAME="lo")
    lab.undo.callback(launcher.wait)
    lab.undo.callback(launcher.terminate)  # so that it ends its ranks
    for kind in ("ddp", "fsdp"):
        launcher.line(kind)
        ranks = lab.processes()
        assert [(r["rank"], r["world"], r["job"]) for r in ranks] == [
            (i, 2, ranks[0]["job"]) for i in (0, 1)
        ]
        for source in ("live:", f"live:{launcher.pid}", f"live:{ranks[1]['pid']}"):
            lab.run("diff", source, lab.folder / "truth.pt")
        rows = lab.stats("live:", "*", "*.weight@grad")
        for name, tensor in model.named_parameters():
            assert rows[name]["count"] == tensor.numel()
            assert rows[name]["l2"] == pytest.approx(tensor.norm().item())
            if tensor.min() < tensor.max():
                deviations = tensor.double() - tensor.double().mean()
                kurtosis = deviations.pow(4).mean() / deviations.pow(2).mean() ** 2
                assert rows[name]["kurtosis"] == pytest.approx(kurtosis.item())
            assert tensor[tuple(rows[name]["max_at"])] == tensor.max()
        assert rows["0.weight@grad"]["l2"] == pytest.approx(model[0].weight.grad.norm().item())
        assert ("in 2 shards" in rows["0.weight"].get("note", "")) == (kind == "fsdp")
        np.testing.assert_array_equal(
            lab.values("live:", "0.weight[::-2, 1:]"), model[0].weight.detach().numpy()[::-2, 1:]
        )
        whole = sample(lab, "")["modules"][""]
        assert whole["weight"] == pytest.approx(
            torch.nn.utils.get_total_norm(model.parameters()).item()
        )
        assert whole["gradient"] == pytest.approx(
            torch.nn.utils.get_total_norm([p.grad for p in model.parameters()]).item()
        )
        ops = record(lab.wire(ranks[0]["pid"]))["ops"]
        assert any("0.weight" in op["inputs"] and op["module"] == "0" for op in ops)

        holder = lab.viewer("pause")
        holder.line("paused")
        (step,) = {row["step"] for row in lab.processes() if row["state"] == "paused"}
        lab.run("step", "-n", 2)
        assert [(row["state"], row["step"]) for row in lab.processes()] == [
            ("paused", step + 2)
        ] * 2
        lab.run("resume")
        holder.finish()
        if kind == "fsdp":
            (lab.sockets / f"{ranks[1]['pid']}.sock").unlink()
            partial = lab.run("stats", "live:", "0.weight", "--json", status=2)
            assert json.loads(partial.stdout)["tensors"][0]["l2"] == pytest.approx(
                model[0].weight[:3].norm().item()
            )
            assert "only 1 of 2 ranks" in partial.stderr
            assert "cannot be reached" in lab.refusal("show", "live:", "0.weight")
        (lab.folder / kind).touch()
    errors = launcher.finish()[1]
    assert errors.count("tenscope:") == 1, errors
