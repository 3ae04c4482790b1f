"""Seeded random checkpoints, models and programs, against PyTorch itself."""

import dataclasses
import itertools
import json
import pickle
import random

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from fixtures.make_pytorch import PLAIN_TYPES, UNTYPED_TYPES, decoded, flatten
from helpers import output, report, tensors, values
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    torch.manual_seed(0)


def assert_reads(path, arrays):
    assert {name: row["shape"] for name, row in tensors(path).items()} == {
        name: list(array.shape) for name, array in arrays.items()
    }
    for name, array in arrays.items():
        np.testing.assert_array_equal(values(path, name), array, err_msg=name)
        if array.ndim and array.size:
            steps = [random.choice((1, 2, -1, -3)) for _ in array.shape]
            part = values(path, f"{name}[{','.join(f'::{step}' for step in steps)}]")
            np.testing.assert_array_equal(part, array[tuple(np.s_[::step] for step in steps)])


def random_view(type_name):
    dtype = getattr(torch, type_name)
    shape = [random.randint(1, 7) for _ in range(random.randint(1, 4))]
    bits = torch.randint(2 if dtype == torch.bool else 256, (np.prod(shape) * dtype.itemsize,))
    tensor = bits.to(torch.uint8).view(dtype).view(shape)
    tensor = tensor.permute(random.sample(range(len(shape)), len(shape)))
    tensor = tensor[tuple(np.s_[random.randrange(n) :: random.randint(1, 3)] for n in tensor.shape)]
    return tensor.expand(2, *tensor.shape) if random.random() < 0.3 else tensor


def small_llama():
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=2,
        tie_word_embeddings=True,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config).eval()


def assert_describes(path, model):
    rows = tensors(path)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        assert (rows[name]["kind"], rows[name]["trainable"]) == (
            "parameter",
            parameter.requires_grad,
        )
        np.testing.assert_array_equal(values(path, name), decoded(parameter))
    assert all(rows[name]["kind"] == "buffer" for name, _ in model.named_buffers())
    total = report("summary", path)["totals"]["parameters"]
    assert total == sum(parameter.numel() for parameter in model.parameters())
    modules = json.loads(output("dump", path))["modules"]
    return {row["path"]: row["type"] for row in modules if "type" in row}


@pytest.mark.parametrize("protocol", range(1, 6))
@pytest.mark.parametrize("zipped", [True, False])
def test_random_views_of_random_bits(tmp_path, protocol, zipped):
    random.seed(2 * protocol + zipped)
    state = {name: random_view(name) for name in PLAIN_TYPES + UNTYPED_TYPES}
    path = tmp_path / "views.pt"
    torch.save(state, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_reads(path, flatten(state))


def test_statistics_of_permuted_views(tmp_path):
    whole = torch.randint(-999, 999, (30, 40, 9, 20)).float()
    state = {}
    for name in map(str, range(12)):
        view = whole.permute(random.sample(range(4), 4))
        state[name] = view[tuple(np.s_[random.randrange(2) :: random.randint(1, 2)] for _ in "abc")]
    torch.save(state, tmp_path / "a.pt")
    assert_reads(tmp_path / "a.pt", flatten(state))
    for row in report("stats", tmp_path / "a.pt")["tensors"]:
        array = state[row["path"]].numpy()
        assert row["min_at"] == list(np.unravel_index(array.argmin(), array.shape))
        assert row["max_at"] == list(np.unravel_index(array.argmax(), array.shape))
        assert row["std"] == pytest.approx(array.std(ddof=1, dtype="f8"))


@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_in_a_plain_pickle(tmp_path, protocol):
    state = {"small": random_view("int16"), "large": torch.randn(300, 200).t()}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(state, protocol))
    assert_reads(tmp_path / "a.pkl", flatten(state))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e4m3", "int4"])
def test_pickled_arrays_of_ml_dtypes(tmp_path, name):
    array = np.arange(-4, 4).astype(getattr(ml_dtypes, name))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"kernel": array}))
    np.testing.assert_array_equal(values(tmp_path / "a.pkl", "kernel"), np.arange(-4, 4))


def test_quantized_tensors(tmp_path):
    state = {}
    for dtype in (torch.qint8, torch.quint8, torch.qint32):
        source = torch.randn(5, 6, 7) * (1e6 if dtype == torch.qint32 else 1)
        whole = torch.quantize_per_tensor(source, random.random() / 9, random.randint(0, 99), dtype)
        state[f"{dtype} whole"], state[f"{dtype} view"] = whole, whole[1:].transpose(0, 2)
        for axis, size in enumerate(source.shape):
            scales, points = torch.rand(size, dtype=torch.float64) / 9, torch.randint(99, (size,))
            state[f"{dtype} {axis}"] = torch.quantize_per_channel(
                source, scales, points, axis, dtype
            )
    for dtype in (torch.quint8, torch.quint4x2, torch.quint2x4):
        scales, points = torch.rand(5), torch.rand(5) * 3
        state[f"{dtype} real"] = torch.quantize_per_channel(
            torch.randn(5, 8), scales, points, 0, dtype
        )
    torch.save(state, tmp_path / "a.pt")
    assert_reads(tmp_path / "a.pt", flatten(state))


def test_sparse_tensors(tmp_path):
    def thinned(*shape, dtype=torch.float32):
        return (torch.randn(shape) * 9 * (torch.rand(shape) < 0.3)).to(dtype)

    batch = thinned(4, 6, 2).expand(2, 3, 4, 6, 2) * (torch.rand(2, 3, 1, 1, 1) + 1)
    repeated = torch.randint(3, (2, 40))
    state = {
        "scalar": torch.tensor(2.0).to_sparse(),
        "empty": torch.zeros(3, 4).to_sparse(),
        "full": (torch.rand(3, 4) + 1).to_sparse(),
        "hybrid": thinned(5, 4, 3).to_sparse(2),
        "parameter": nn.Parameter(thinned(90, 80).to_sparse()),
        "repeated": torch.sparse_coo_tensor(repeated, torch.randn(40, 2), (3, 4, 2)),
        "int32": torch.sparse_csr_tensor(*torch.tensor([[0, 1, 3], [2, 0, 1]]).int(), [1, 2, 3]),
    }
    for dtype in (torch.float16, torch.bfloat16, torch.int8, torch.bool, torch.complex64):
        state[str(dtype)] = thinned(3, 5, 4, dtype=dtype).to_sparse()
    for layout in (torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc):
        options = {"layout": layout, "blocksize": (2, 3) if "_b" in str(layout) else None}
        state[f"{layout} matrix"] = thinned(8, 9).to_sparse(**options)
        state[f"{layout} batch"] = batch.to_sparse(**options, dense_dim=1)
    dense = {name: tensor.detach().to_dense() for name, tensor in state.items()}
    torch.save(state, tmp_path / "a.pt")
    torch.save(dense, tmp_path / "b.pt")
    assert_reads(tmp_path / "a.pt", flatten(dense))
    got, expected = (report("stats", tmp_path / name)["tensors"] for name in ("a.pt", "b.pt"))
    for row, plain in zip(got, expected):
        for key in ("path", "count", "zeros", "min", "max", "min_at", "max_at"):
            assert row[key] == plain[key], (row["path"], key)
        for key in ("mean", "std", "l2"):
            assert row[key] == plain[key] or row[key] == pytest.approx(plain[key], rel=1e-5)


def test_a_dynamically_quantized_model(tmp_path):
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(8, 4)))
    weight = decoded(model[0].weight())
    for saved in (model, model.state_dict(), torch.jit.script(model)):
        path = tmp_path / "a.pt"
        saved.save(path) if hasattr(saved, "save") else torch.save(saved, path)
        (name,) = [name for name, row in tensors(path).items() if row["dtype"] == "qint8"]
        assert tensors(path)[name]["kind"] == "parameter"
        np.testing.assert_array_equal(values(path, name), weight)


@pytest.mark.parametrize("zipped", [True, False])
def test_whole_modules(tmp_path, zipped):
    model = nn.ModuleDict(
        {"llama": small_llama(), "lstm": nn.LSTM(3, 4), "conv": nn.Conv2d(2, 3, 1)}
    )
    model["llama"].model.layers[0].requires_grad_(False)
    path = tmp_path / "whole.pt"
    torch.save(model, path, _use_new_zipfile_serialization=zipped)
    types = assert_describes(path, model)
    assert types == {name: type(module).__name__ for name, module in model.named_modules()}
    assert len(tensors(path)) == len(model.state_dict()) + len(list(model.buffers()))
    assert report("info", path)["metadata"]["llama"]["config"]["hidden_size"] == 16


def test_the_layers_of_a_whole_module_fold(tmp_path):
    torch.save(small_llama(), tmp_path / "a.pt")
    assert "layers.0-1" in output("tree", tmp_path / "a.pt")


def test_a_module_traced_by_fx(tmp_path):
    model = torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 3)))
    torch.save(model, tmp_path / "a.pt")
    assert assert_describes(tmp_path / "a.pt", model) == {"": "GraphModule", "0": "Linear"}


def test_a_pickled_optimizer_does_not_take_the_parameters_from_its_model(tmp_path):
    model = nn.Linear(3, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    torch.save({"a": optimizer, "model": model}, tmp_path / "a.pt")
    totals = report("summary", tmp_path / "a.pt")["totals"]
    assert (totals["parameters"], totals["arrays"]) == (8, 2 * 8 + 2)


@pytest.mark.parametrize("traced", [True, False])
def test_torchscript(tmp_path, traced):
    model = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3), nn.Linear(4, 5), nn.Linear(5, 2))
    model[2].requires_grad_(False)
    script = torch.jit.trace(model, torch.ones(2, 2, 4)) if traced else torch.jit.script(model)
    script.save(tmp_path / "a.pt")
    types = assert_describes(tmp_path / "a.pt", model)
    assert types == {name: type(module).__name__ for name, module in model.named_modules()}


def test_a_sharded_bin_folder(tmp_path):
    from huggingface_hub import save_torch_state_dict

    state = small_llama().state_dict()
    save_torch_state_dict(state, tmp_path, max_shard_size=4000, safe_serialization=False)
    assert len(list(tmp_path.glob("*.bin"))) > 2
    assert_reads(tmp_path, flatten(state))


def test_an_exported_llama(tmp_path):
    model, path = small_llama(), tmp_path / "a.pt2"
    sizes = {"input_ids": {1: torch.export.Dim("length", min=2, max=64)}}
    program = torch.export.export(model, (torch.randint(32, (1, 5)),), dynamic_shapes=sizes)
    torch.export.save(program, path)
    types = assert_describes(path, model)
    assert types["model.layers.1.mlp"] == "LlamaMLP"
    graph = report("graph", path)
    ops, known = ({item["name"]: item for item in graph[key]} for key in ("ops", "values"))
    nodes = [node for node in program.graph.nodes if str(node.target).startswith("aten.")]
    assert [op["name"] for op in graph["ops"] if op["domain"] == "aten"] == [n.name for n in nodes]
    for node in nodes:
        op, value = ops[node.name], node.meta.get("val")
        assert op["type"] == str(node.target)
        assert set(op["inputs"]) - {None} == {source.name for source in node.all_input_nodes}
        if node.target == torch.ops.aten.linear.default:
            assert op["module"] == list(node.meta["nn_module_stack"].values())[-1][0]
        if isinstance(value, torch.Tensor):
            assert list(map(str, known[node.name]["shape"])) == list(map(str, value.shape))


@pytest.mark.parametrize("variant", list(dcp.filesystem.SerializationFormat))
def test_a_distributed_checkpoint_of_views(tmp_path, variant):
    state = {name: random_view(name) for name in PLAIN_TYPES if name != "complex128"}
    state.update(scalar=torch.tensor(2.5), empty=torch.ones(0, 2), turned=torch.randn(3, 4).t())
    if variant.name == "SAFETENSORS":
        state = {name: tensor.contiguous() for name, tensor in state.items()}
    writer = dcp.FileSystemWriter(tmp_path, serialization_format=variant)
    dcp.save({"nested": state, "name": "run"}, storage_writer=writer, no_dist=True)
    assert_reads(tmp_path, flatten({"nested": state}))
    assert report("info", tmp_path)["metadata"]["name"] == "run"


class TilingPlanner(dcp.DefaultSavePlanner):
    """Saves each matrix in tiles, as if each came from a rank of its own."""

    def __init__(self, tiles):
        super().__init__()
        self.tiles = tiles

    def tile(self, item, corner):
        whole = item.tensor_data
        left = np.subtract(whole.size, corner)
        sizes = torch.Size(np.minimum(self.tiles[item.index.fqn], left).tolist())
        chunk = dcp.ChunkStorageMetadata(torch.Size(corner), sizes)
        index = dcp.metadata.MetadataIndex(item.index.fqn, corner)
        data = dataclasses.replace(whole, chunk=chunk)
        return dcp.WriteItem(index, dcp.planner.WriteItemType.SHARD, tensor_data=data)

    def create_local_plan(self):
        plan = super().create_local_plan()
        items = []
        for item in plan.items:
            axes = zip(item.tensor_data.size, self.tiles[item.index.fqn], strict=True)
            corners = itertools.product(*(range(0, size, step) for size, step in axes))
            items += [self.tile(item, corner) for corner in corners]
        return dataclasses.replace(plan, items=items)

    def resolve_data(self, item):
        chunk = item.tensor_data.chunk
        (top, left), (rows, columns) = chunk.offsets, chunk.sizes
        return self.state_dict[item.index.fqn][top : top + rows, left : left + columns]


def test_a_distributed_checkpoint_of_many_chunks(tmp_path):
    state = {"rows": torch.randn(1023, 9).bfloat16(), "grid": torch.randn(50, 95)}
    planner = TilingPlanner({"rows": (2, 9), "grid": (3, 3)})
    writer = dcp.FileSystemWriter(tmp_path, thread_count=4, sync_files=False)
    dcp.save(state, storage_writer=writer, planner=planner, no_dist=True)
    assert len(dcp.FileSystemReader(tmp_path).read_metadata().storage_data) == 512 + 17 * 32
    assert_reads(tmp_path, flatten(state))
