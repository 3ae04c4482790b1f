"""Small Keras models, and what Keras itself says of them. It runs under Keras 3 and tf-keras:

    keras_models.py FOLDER [NAME...]

Each model is saved in every format that can hold it, beside NAME.json and NAME.npz.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

if os.environ.get("TF_USE_LEGACY_KERAS"):
    import tf_keras as keras
else:
    import keras

L = keras.layers
IS_KERAS_3 = keras.__version__.startswith("3")
SIZES = {"batch": 2, "steps": 7, "height": 13, "width": 10}


class Open:
    """A model is saved with these sizes open, and built again with them known."""

    batch = steps = height = width = None


class Known:
    batch, steps, height, width = SIZES.values()


def entry(sizes, *shape, **options):
    return keras.Input(shape, batch_size=sizes.batch, **options)


def small(s):
    return keras.Sequential(
        [
            entry(s, 6, 6, 2, name="image"),
            L.Conv2D(3, 3, activation="relu", name="conv"),
            L.BatchNormalization(name="norm"),
            L.Flatten(name="flat"),
            L.Dense(4, trainable=False, name="fixed"),
            L.Dense(2, use_bias=False, name="head"),
        ],
        name="small",
    )


def nested(s):
    """Shared layers, models in a model, and a layer with several results."""
    x = entry(s, s.steps, 4, name="x")
    twice = L.Dense(4, name="twice")
    row = keras.Sequential([L.Dense(4, name="a"), L.LayerNormalization(name="b")], name="row")
    p = keras.Input((None, 4), name="p")
    inner = keras.Model(p, L.Dense(4, name="a")(p), name="inner")
    inner.trainable = False
    y = inner(twice(L.ReLU(name="act")(inner(row(twice(x))))))
    y = L.MultiHeadAttention(2, 3, value_dim=5, name="attend")(y, value=x) * 2 + x
    y = L.Bidirectional(L.LSTM(2, return_sequences=True, name="lstm"), name="both")(y)
    y = L.TimeDistributed(L.Dense(4, name="each"), name="over")(y)
    y, state = L.GRU(4, return_state=True, name="gru")(y)
    return keras.Model(x, [y, inner(L.RepeatVector(3, name="repeat")(state))], name="nested")


def scoped(s):
    """Keras 2 allows layers whose names are not the scopes of their variables."""
    names = ["block/conv", "block/conv/out", "again_1"]
    base = keras.Sequential([entry(s, 3), *(L.Dense(3, name=name) for name in names)], name="base")
    model = keras.Sequential([entry(s, 3), base, L.Dense(2, name="first")], name="scoped")
    base.layers[-1]._name = "again"
    model.layers[-1]._name = "renamed"
    for layer in base.layers[1:]:
        layer.trainable = False
    return model


def renamed(s):
    """Keras 2 lists a nested model's trainable weights first, under their first names."""
    layers = [
        L.Dense(5),
        L.Dense(6, trainable=False),
        L.Dense(6),
        L.BatchNormalization(),
        L.TimeDistributed(L.Dense(2, name="each")),
        L.LSTM(2),
    ]
    base = keras.Sequential([entry(s, 3, 4), *layers], name="base")
    model = keras.Sequential([entry(s, 3, 4), base], name="renamed")
    for name, layer in zip("abcde", layers[1:], strict=True):
        layer._name = name
    return model


def gated(s):
    x = entry(s, s.steps, 4)
    layers = [
        L.Dense(6, activation="glu"),
        L.Activation("glu"),
        L.Conv1D(6, 2, activation="glu"),
        L.EinsumDense("...c,cd->...d", 6, activation="glu"),
    ]
    return keras.Model(x, [L.ReLU()(layer(x)) for layer in layers], name="gated")


def towers(s):
    """The variables of the shared layer have the scope of the first tower."""
    shared = L.Dense(3, name="shared")
    first = keras.Sequential([entry(s, 3), shared], name="first")
    second = keras.Sequential([entry(s, 3), shared, L.Dense(2, name="own")], name="second")
    return keras.Sequential([entry(s, 3), first, second], name="towers")


def block(s):
    """With the names of KerasHub's TransformerEncoder."""

    class Block(L.Layer):
        def __init__(self, normalize_first, **options):
            super().__init__(**options)
            self.normalize_first = normalize_first
            self.attend = L.MultiHeadAttention(2, 2, name="self_attention_layer")
            self.norm = L.LayerNormalization(name="self_attention_layer_norm")
            self.dense = L.Dense(4, name="feedforward_output_dense")

        def call(self, x):
            return self.dense(self.norm(self.attend(x, x)))

        def get_config(self):
            return {**super().get_config(), "normalize_first": self.normalize_first}

    return keras.Sequential([entry(s, 3, 4), Block(False, name="block")], name="blocks")


def tied(s):
    x = entry(s, 3, name="x")
    shared = L.Dense(3, name="shared")
    p = keras.Input((3,), name="p")
    tower = keras.Model(p, L.Dense(2, name="own")(shared(p)), name="tower")
    return keras.Model(x, tower(shared(x)), name="tied")


def images(s):
    x = entry(s, s.height, s.width, 4, name="x")
    layers = [
        L.Conv2D(6, (3, 2), strides=2, groups=2),
        L.Conv2D(3, 3, dilation_rate=2, padding="same", use_bias=False),
        L.Conv2D(3, 3, dilation_rate=(2, 1)),
        L.DepthwiseConv2D(3, strides=2, padding="same", depth_multiplier=2),
        L.SeparableConv2D(5, 3, depth_multiplier=2),
        L.Conv2DTranspose(2, 3, strides=2),
        L.Conv2DTranspose(2, 2, strides=3),
        L.Conv2DTranspose(2, 3, strides=2, padding="same"),
        L.Conv2DTranspose(2, 3, strides=2, padding="same", output_padding=1),
        L.Conv2DTranspose(2, 4, strides=3, output_padding=2),
        L.MaxPooling2D(3, 2),
        L.AveragePooling2D(2, padding="same"),
        L.GlobalAveragePooling2D(),
        L.GlobalMaxPooling2D(keepdims=True),
        L.ZeroPadding2D(((0, 1), (2, 3))),
        L.Cropping2D(((1, 2), (0, 3))),
        L.UpSampling2D((2, 3)),
        L.Resizing(5, 4),
        L.Permute((3, 1, 2)),
        L.Reshape((-1, 2)),
        L.BatchNormalization(scale=False),
        L.BatchNormalization(center=False, trainable=False),
        L.GroupNormalization(2),
        L.PReLU(shared_axes=[1, 2]),
        L.Rescaling(0.5),
        L.SpatialDropout2D(0.1),
        L.Dense(3, dtype="mixed_float16"),
    ]
    results = [layer(x) for layer in layers]
    results.append(L.Concatenate()([x, results[1], x]))
    results.append(L.Concatenate(axis=1)([x, x]))
    results.append(L.Multiply()([x, results[13]]))
    return keras.Model(x, results, name="images")


def sequences(s):
    ids = entry(s, s.steps, dtype="int32", name="ids")
    x = L.Embedding(9, 4)(ids)
    short = L.Conv1D(4, 3, strides=2)(x)
    layers = [
        L.Conv1D(2, 3, padding="causal", dilation_rate=2),
        L.Conv1DTranspose(2, 3, strides=2),
        L.SeparableConv1D(3, 2),
        L.MaxPooling1D(),
        L.ZeroPadding1D((1, 2)),
        L.UpSampling1D(3),
        L.LSTM(3, use_bias=False),
        L.GRU(3, reset_after=False, return_sequences=True),
        L.SimpleRNN(2),
        L.Bidirectional(L.GRU(2), merge_mode="sum"),
        L.EinsumDense("abc,cde->abde", (s.steps, 2, 3), bias_axes="de"),
        L.EinsumDense("...c,cd->...d", 5),
        L.LayerNormalization(center=False),
        L.TimeDistributed(keras.Sequential([L.Dense(3, name="one"), L.Dense(2, name="two")])),
    ]
    results = [layer(x) for layer in layers]
    results += L.Bidirectional(L.LSTM(2, return_state=True), merge_mode=None)(x)
    results += L.MultiHeadAttention(2, 3, output_shape=(5,))(x, short, return_attention_scores=True)
    results.append(L.Attention(use_scale=True)([x, short]))
    results.append(L.Dot(axes=2)([x, short]))
    return keras.Model(ids, results, name="sequences")


def operations(s):
    ops = keras.ops
    ids = entry(s, s.steps, dtype="int32", name="ids")
    x = L.Embedding(9, 4, mask_zero=True)(ids)
    y = L.Add()([x, L.GroupQueryAttention(2, 4, 2)(x, x)])
    y = L.RMSNormalization()(y)
    scores = ops.softmax(ops.matmul(y, ops.transpose(y, (0, 2, 1))) / 2)
    steps = [
        ops.mean(scores, axis=1),
        ops.concatenate([y, ops.gelu(y)], axis=1),
        ops.reshape(y, (-1, 2)),
        ops.expand_dims(y, 1),
        y[:, 0],
        y[..., :2],
        ops.cast(y, "float16"),
    ]
    return keras.Model(ids, [L.Identity(dtype=step.dtype)(step) for step in steps], name="ops")


def scaled_class():
    class Scaled(L.Layer):
        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=(shape[-1],), initializer="ones")
            self.project = L.Dense(5, name="project")
            self.project.build(shape)

        def call(self, x):
            return self.project(x * self.gain)

    return Scaled


def custom(s):
    layers = [
        entry(s, 3, name="x"),
        scaled_class()(name="scaled"),
        L.Dense(2, name="head"),
        L.Lambda(lambda x: x * 2, output_shape=(2,), name="double"),
    ]
    return keras.Sequential(layers, name="custom")


def subclassed(s):
    class Net(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.blocks = [L.Dense(3, name=f"block_{i}") for i in range(2)]
            self.head = L.Dense(2)
            self.norm = L.BatchNormalization(name="steady")
            self.average = keras.metrics.Mean(name="average")

        def call(self, x):
            return self.norm(self.head(self.blocks[1](self.blocks[0](x))))

    model = Net(name="net")
    model(np.zeros((1, 3), "float32"))
    return model


def quantizable(s):
    ids = entry(s, s.steps, dtype="int32", name="ids")
    x = L.Dense(6, name="dense")(L.Embedding(9, 4, name="embed")(ids))
    x = L.EinsumDense("abc,cde->abde", (s.steps, 2, 3), bias_axes="de", name="split")(x)
    x = L.EinsumDense("abde,dec->abc", (s.steps, 4), name="join")(x)
    return keras.Model(ids, L.Dense(2, use_bias=False, name="head")(x), name="quantizable")


def lora(s):
    model = quantizable(s)
    model.get_layer("dense").enable_lora(2)
    return model


def wrapped(s):
    layers = [
        entry(s, 4, 3),
        L.SpectralNormalization(L.Dense(2)),
        L.RNN([L.LSTMCell(2), L.GRUCell(3)], return_sequences=True),
        L.LayerNormalization(rms_scaling=True),
        L.BatchNormalization(renorm=True, scale=False),
        L.Dense(2),
    ]
    return keras.Sequential(layers, name="wrapped")


def uneven(s):
    x = entry(s, s.steps, 3)

    def both(kind, **options):
        backward = L.LSTM(5, go_backwards=True, return_state=True)
        return L.Bidirectional(kind(2, return_state=True), backward_layer=backward, **options)(x)

    results = [*both(L.LSTM), *both(L.GRU, merge_mode=None)]
    results.append(L.Multiply()([L.GlobalMaxPooling1D()(x), x]))
    return keras.Model(x, results, name="uneven")


def namesake(s):
    class Attention(L.Layer):
        def build(self, shape):
            self.w = self.add_weight(name="w", shape=(shape[-1], 1))
            self.b = self.add_weight(name="b", shape=(1,))

        def call(self, x):
            return keras.ops.sum(x * (x @ self.w + self.b), axis=1)

        def compute_output_shape(self, shape):
            return shape[0], shape[2]

    x = entry(s, s.steps, 3)
    return keras.Model(x, Attention(name="pool")(x), name="namesake")


def halves(s):
    return keras.Sequential([entry(s, 3), L.Dense(2, dtype="bfloat16", name="head")], name="halves")


def array(tensor):
    return keras.ops.convert_to_numpy(tensor) if IS_KERAS_3 else tensor.numpy()


def weights_of(layer, path=()):
    """Each variable under the names of the layers above it."""
    inner = list(layer._flatten_layers(include_self=False, recursive=False))
    below = {id(weight) for child in inner for weight in child.weights}
    for weight in layer.weights:
        if id(weight) not in below:
            yield ".".join([*path, weight.name.split("/")[-1].removesuffix(":0")]), weight
    for child in inner:
        if not isinstance(child, keras.metrics.Metric):
            yield from weights_of(child, (*path, child.name))


def count(weights):
    return sum(int(np.prod(weight.shape)) for weight in weights)


def products(layer, tensors):
    """The FLOPs that PyTorch counts in one call of the layer."""
    from torch.utils.flop_counter import FlopCounterMode

    def zeros(x):
        return keras.ops.zeros(x.shape, x.dtype) if isinstance(x, keras.KerasTensor) else x

    with FlopCounterMode(display=False) as counter:
        layer(*keras.tree.map_structure(zeros, tensors.args), **tensors.kwargs)
    return counter.get_total_flops()


def describe_calls(model, name):
    (x,) = model.inputs
    results = model(np.ones(tuple(x.shape), getattr(x.dtype, "name", x.dtype)))
    arrays = [array(y) for y in (results if isinstance(results, list) else [results])]
    facts = {"outputs": [[y.shape, y.dtype.name] for y in arrays]}
    if IS_KERAS_3 and keras.backend.backend() == "torch" and name in ("images", "sequences"):
        calls = {layer.name: layer._inbound_nodes[0].arguments for layer in model.layers[1:]}
        facts["flops"] = {
            name: products(model.get_layer(name), call) for name, call in calls.items()
        }
    return facts


def randomize(model):
    random = np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(random.uniform(0.1, 1, tuple(weight.shape)).astype("float32"))


def write(folder, name):
    keras.backend.clear_session()
    model = globals()[name](Open)
    randomize(model)
    if name == "small":
        model.compile("adam", "mse", metrics=["mae"])
        model.fit(np.ones((2, 6, 6, 2), "float32"), np.ones((2, 2), "float32"), verbose=0)
    model.save(folder / f"{name}.keras")
    model.save_weights(folder / f"{name}.weights.h5")
    if name not in ("subclassed", "lora", "halves", "operations", "wrapped"):
        model.save(folder / f"{name}.h5")
    if name == "small" and IS_KERAS_3:
        model.save(folder / "unzipped", zipped=False)
        (folder / "sharded").mkdir()
        model.save_weights(folder / "sharded" / "small.weights.json", max_shard_size=8e-7)
    elif name == "small":
        model.save_weights(str(folder / "small_weights_only.h5"))
    weights = dict(weights_of(model))
    np.savez(folder / f"{name}.npz", **{k: array(v).astype("float32") for k, v in weights.items()})
    trained = {id(weight) for weight in model.trainable_weights}
    facts = {
        "parameters": model.count_params(),
        "trainable": count(model.trainable_weights),
        "frozen": [path for path, weight in weights.items() if id(weight) not in trained],
        "classes": {layer.name: type(layer).__name__ for layer in model.layers},
    }
    if name == "quantizable":
        for mode in ("int8", "int4"):
            quantized = keras.models.load_model(folder / f"{name}.keras")
            quantized.quantize(mode)
            quantized.save(folder / f"{mode}.keras")
            quantized.save_weights(folder / f"{mode}.weights.h5")
    if name not in ("subclassed", "halves", "lora"):
        keras.backend.clear_session()
        facts.update(describe_calls(globals()[name](Known), name))
    (folder / f"{name}.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    for name in sys.argv[2:]:
        write(Path(sys.argv[1]), name)
