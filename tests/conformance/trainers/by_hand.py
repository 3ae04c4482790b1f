"""A training loop of one's own: plain, compiled, or under one of PyTorch's wrappers."""

import contextlib

import course
import torch
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel


class Backend:
    """Traces both passes as the default backend does, but needs no C++ compiler."""

    def __init__(self):
        self.graphs = 0
        self.calls = 0

    def __call__(self, graph, inputs):
        self.graphs += 1
        compiled = torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

        def counted(*arguments):
            self.calls += 1
            return compiled(*arguments)

        return counted


def whole(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


class Loop:
    def __init__(self):
        self.way = course.begin()
        self.net = course.Net(recurrent=self.way in ("plain", "ddp"))
        self.log = course.Log(self.net)
        self.backend = Backend()
        self.model = self._wrapped(self.net)
        self.optimizer, self.schedule = course.adam(self.model)

    def _wrapped(self, net):
        if self.way == "compile":
            net = torch.compile(net, backend=self.backend, fullgraph=True)
        if self.way in ("ddp", "compile"):
            return DistributedDataParallel(net)
        if self.way == "fsdp1":
            net.block = FullyShardedDataParallel(net.block, device_id=torch.device("cpu"))
            return FullyShardedDataParallel(net, device_id=torch.device("cpu"))
        if self.way == "fsdp2":
            mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
            fully_shard(net.block, mesh=mesh)
            fully_shard(net, mesh=mesh)
        return net

    def _clip(self):
        if self.way == "fsdp1":
            return self.model.clip_grad_norm_(course.clip())
        return whole(torch.nn.utils.clip_grad_norm_(self.model.parameters(), course.clip()))

    def _weight(self):
        gathered = contextlib.nullcontext()
        if self.way == "fsdp1":
            gathered = self.model.summon_full_params(self.model, writeback=False)
        with gathered:
            return whole(self.net.get_parameter(self.log.weight)).tolist()

    def step(self):
        calls = self.backend.calls
        loss = self.model(course.batch())
        loss.backward()
        figures = {"loss": loss, "grad_norm": self._clip(), "lr": self.schedule.get_last_lr()[0]}
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()
        compiled = self.backend.calls > calls
        self.log.add(self._weight(), **figures, compiled=compiled, graphs=self.backend.graphs)


if __name__ == "__main__":
    loop = Loop()
    while not loop.log.is_over:
        loop.step()
