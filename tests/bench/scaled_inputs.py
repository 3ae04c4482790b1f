"""Inputs of any size, written directly. Each writer fills a folder with `count` of one thing."""

import io
import json
import pickle
import tarfile
import zipfile

import checkpoints
import numpy as np
import token_files
from charted import event_record, records, saved_run, step_record
from helpers import write_arrays, write_header
from msgpack_files import write as write_msgpack
from onnx_files import field, node, port, weight
from onnx_files import write as write_onnx
from trainer_folders import entry_at, weights_at, write_log

RANDOM = np.random.default_rng(0)
ARRAY = RANDOM.standard_normal((4, 4), np.float32)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_names(path, names):
    header = {
        name: {"dtype": "F32", "shape": [1], "data_offsets": [4 * i, 4 * i + 4]}
        for i, name in enumerate(names)
    }
    write_header(path, header, bytes(4 * len(header)))


def expert_names(count):
    return [f"layers.{i // 100}.experts.{i % 100}.weight" for i in range(count)]


def expert_tree(count):
    return {
        f"layers_{layer}": {f"expert_{i}": {"kernel": ARRAY} for i in range(100)}
        for layer in range(count // 100)
    }


# Names


def tensors(folder, count):
    write_names(folder / "model.safetensors", expert_names(count))


def shards(folder, count):
    places = {}
    for shard in range(count):
        file = f"model-{shard + 1:05}-of-{count:05}.safetensors"
        names = [f"layers.{shard}.experts.{i}.weight" for i in range(10)]
        write_names(folder / file, names)
        places |= dict.fromkeys(names, file)
    write_json(folder / "model.safetensors.index.json", {"weight_map": places})


def levels(folder, count):
    """Each of 2,000 names has modules of its own all the way down."""
    names = (f"m{i}{'.block' * (count - 1)}" for i in range(2000))
    write_names(folder / "model.safetensors", names)


def renamed_tensors(folder, count):
    names = expert_names(count)
    write_names(folder / "a.safetensors", (f"_orig_mod.model.{name}" for name in names))
    write_names(folder / "b.safetensors", (f"decoder.{name}" for name in names))
    write_names(folder / "other.safetensors", (name.replace("experts", "e") for name in names))


# Known families


def fill_with_noise(path):
    with path.open("r+b") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        file.seek(start)
        file.write(RANDOM.standard_normal((path.stat().st_size - start) // 4, np.float32).tobytes())


def layers(folder, count):
    """A Llama, a LoRA on all its matrices, and a model that is not their merge."""
    for name in ("base", "tuned"):
        fill_with_noise(checkpoints.write(folder / name, layers=count) / "model.safetensors")
    factors = {}
    for number in range(count):
        for name, shape in (checkpoints.layer(number) | checkpoints.dense(number)).items():
            stem = f"base_model.model.{name.removesuffix('.weight')}"
            if len(shape) == 2:
                factors[f"{stem}.lora_A.weight"] = (2, shape[1])
                factors[f"{stem}.lora_B.weight"] = (shape[0], 2)
    fill_with_noise(write_arrays(folder / "lora" / "adapter_model.safetensors", factors))
    alphas = {f"model.layers.{number}.self_attn.q_proj": 8 for number in range(count)}
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "alpha_pattern": alphas}
    write_json(folder / "lora" / "adapter_config.json", config)


def experts(folder, count):
    """In each of the 16 layers of a Mixtral."""
    shapes = {}
    for number in range(16):
        path = f"model.layers.{number}.block_sparse_moe"
        shapes[f"{path}.gate.weight"] = (count, checkpoints.WIDTH)
        for expert in range(count):
            shapes |= checkpoints.mlp(f"{path}.experts.{expert}", "w1", "w3", "w2")
    checkpoints.write(folder, "mixtral", 16, shapes, num_local_experts=count)
    fill_with_noise(folder / "model.safetensors")


def tokens(folder, count):
    pieces = ["<s>", "</s>", *(f"Ġw{i:x}" for i in range(count - 2))]
    tokenizer = token_files.byte_level(pieces=pieces)
    tokenizer["model"]["merges"] = [f"Ġw {i:x}" for i in range(count)]
    tokenizer["added_tokens"] += [token_files.added(i, pieces[i]) for i in range(2, count // 40)]
    token_files.write(
        folder, table=token_files.embedding(count), files={"tokenizer.json": tokenizer}
    )


# Runs


def long_run(folder, count):
    saved_run(folder, records(count))


def wide_steps(folder, count):
    """With 40 scalars each."""
    more = {f"task_{i}/accuracy": 0.5 + i / 100 for i in range(37)}
    saved_run(folder, (step_record(step) | more for step in range(1, count + 1)))


def events(folder, count):
    steps = range(1, count + 1)
    saved_run(folder, (record(step) for step in steps for record in (step_record, event_record)))


def saves(folder, count):
    """A Trainer's checkpoints, each with the log so far."""
    for step in range(10, 10 * count + 1, 10):
        path = write_arrays(
            folder / f"checkpoint-{step}" / "model.safetensors", weights_at(step, 30)
        )
        write_log(path.parent, [entry_at(at) for at in range(10, step + 1, 10)])


def logged_steps(folder, count):
    """In a Trainer's log, with a spike in every 200."""
    write_arrays(folder / f"checkpoint-{count}" / "model.safetensors", weights_at(1))
    entries = [entry_at(step) for step in range(1, count + 1)]
    for entry in entries[199::200]:
        entry["loss"] *= 5
    write_log(folder / f"checkpoint-{count}", entries)


def optimizer_states(folder, count):
    """As PyTorch saves them, by number: for the matrices and biases of layers, in two groups."""
    arrays = {}
    for i in range(count // 2):
        arrays |= {f"layers.{i}.weight": ARRAY, f"layers.{i}.bias": ARRAY[0]}
    write_arrays(folder / "model.safetensors", arrays)
    groups = [list(range(count // 2)), list(range(count // 2, count))]
    state = {i: {"exp_avg": ARRAY.copy()} for i in groups[0]}
    state |= {i: {"exp_avg": ARRAY[0].copy()} for i in groups[1]}
    saved = {"state": state, "param_groups": [{"params": group} for group in groups]}
    (folder / "optimizer.pkl").write_bytes(pickle.dumps(saved))


# Containers


def cached_models(folder, count):
    for i in range(count):
        repository = folder / "hub" / f"models--org{i % 50}--model{i}"
        write_names(repository / "snapshots" / ("c" * 40) / "model.safetensors", ["weight"])
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("c" * 40)


def zarr_files(names, chunks=1):
    header = {"zarr_format": 2, "shape": [4 * chunks, 4], "chunks": [4, 4], "dtype": "<f4"}
    header |= {"order": "C", "compressor": None, "filters": None, "fill_value": None}
    for name in names:
        yield f"{name}/.zarray", json.dumps(header).encode()
        yield from ((f"{name}/{chunk}.0", ARRAY.tobytes()) for chunk in range(chunks))


def members(folder, count):
    """Of a tar and a zip file of zarr arrays."""
    files = [(".zgroup", b'{"zarr_format": 2}'), *zarr_files(expert_names(count // 2))]
    with (
        tarfile.open(folder / "model.tar", "w", format=tarfile.USTAR_FORMAT) as tar,
        zipfile.ZipFile(folder / "model.zip", "w") as zipped,
    ):
        for name, content in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
            zipped.writestr(name, content)


def write_orbax(folder, names, chunks):
    import tensorstore

    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": f"file://{folder.resolve()}/"})
    with tensorstore.Transaction(atomic=True) as transaction:
        pending = store.result().with_transaction(transaction)
        for name, content in zarr_files(names, chunks):
            pending[name] = content
    tree = {
        str(tuple(name.split("."))): {
            "key_metadata": [{"key": key, "key_type": 2} for key in name.split(".")],
            "value_metadata": {"value_type": "np.ndarray", "skip_deserialize": False},
        }
        for name in names
    }
    write_json(folder / "_METADATA", {"tree_metadata": tree, "use_zarr3": False})


def orbax_arrays(folder, count):
    write_orbax(folder, [f"params.{name}" for name in expert_names(count)], 1)


def orbax_chunks(folder, count):
    write_orbax(folder, ["params.weight"], count)


def zarr_chunks(folder, count):
    (folder / "weight").mkdir()
    for name, content in zarr_files(["weight"], count):
        (folder / name).write_bytes(content)


def hdf5_datasets(folder, count):
    import h5py

    with h5py.File(folder / "model.h5", "w") as file:
        for i in range(count):
            file[f"weight_{i}"] = ARRAY


def hdf5_chunks(folder, count):
    import h5py

    with h5py.File(folder / "model.h5", "w") as file:
        file.create_dataset("weight", data=np.tile(ARRAY, (count // 100, 100)), chunks=(4, 4))


def flax_arrays(folder, count):
    """Parameters, each with Adam's two moments."""
    tree = expert_tree(count)
    state = {"params": tree, "opt_state": {"0": {"mu": tree, "nu": tree}}}
    write_msgpack(folder / "state.msgpack", state)


# Graphs


def keras_layers(folder, count):
    import h5py

    def layer(kind, name, inputs, **config):
        config |= {"name": name, "dtype": "float32"}
        named = {"module": "keras.layers", "class_name": kind, "name": name}
        return named | {"config": config, "inbound_nodes": inputs}

    stack = [layer("InputLayer", "x", [], batch_shape=[None, 4])]
    with h5py.File(folder / "model.weights.h5", "w") as file:
        for i in range(count):
            before = {"shape": [None, 4], "keras_history": [stack[-1]["name"], 0, 0]}
            call = {"args": [{"class_name": "__keras_tensor__", "config": before}], "kwargs": {}}
            stack.append(layer("Dense", f"fc_{i}", [call], units=4, use_bias=False))
            file[f"layers/dense_{i}/vars/0" if i else "layers/dense/vars/0"] = ARRAY
    config = {"name": "net", "layers": stack, "input_layers": ["x", 0, 0]}
    config["output_layers"] = [stack[-1]["name"], 0, 0]
    write_json(folder / "config.json", {"class_name": "Functional", "config": config})
    write_json(folder / "metadata.json", {"keras_version": "3.16.0"})


def tflite_layers(folder, count):
    from tflite_models import Builder, made

    builder = Builder()
    x = builder.input("x", [-1, 4])
    for i in range(count):
        kernel = builder.constant(f"net/block_{i}/dense/MatMul", ARRAY)
        inputs, x = [x, kernel, -1], builder.tensor(f"net/block_{i}/dense/MatMul1", [-1, 4])
        builder.op("FULLY_CONNECTED", inputs, [x], made("FullyConnectedOptions"))
    builder.write(folder / "model.tflite")


def ops(folder, count):
    """Residual blocks, and the same under other names with an op changed in every tenth."""
    for file, scope, tenth in (("a.onnx", "blocks", "Relu"), ("b.onnx", "h", "Tanh")):
        parts, x = [port(11, "x", "batch", 4)], "x"
        for i in range(count // 3):
            at = f"{scope}.{i}"
            parts.append(weight(f"{at}.weight", [4, 4], field(9, ARRAY.tobytes())))
            for kind, inputs, output in (
                ("MatMul", f"{x} {at}.weight", "product"),
                ("Relu" if i % 10 else tenth, f"/{at}/product", "active"),
                ("Add", f"{x} /{at}/active", "sum"),
            ):
                parts.append(node(kind, inputs, f"/{at}/{output}", field(3, f"/{at}/{kind}")))
            x = f"/{at}/sum"
        write_onnx(folder, *parts, port(12, x, "batch", 4)).rename(folder / file)


def profiled_modules(folder, count):
    def measured(path, inside):
        return {"path": path, "forward_ms": inside, "backward_ms": 2 * inside, "saved_bytes": 64}

    names = expert_names(count)
    modules = [measured("", 9 * count)]
    modules += [measured(f"layers.{i}", 900) for i in range(count // 100)]
    modules += [measured(name.removesuffix(".weight"), 1 + i % 7) for i, name in enumerate(names)]
    listed = [{"path": name, "dtype": "f32", "shape": [4]} for name in names]
    write_json(folder / "model.json", {"tenscope": 1, "modules": modules, "tensors": listed})
