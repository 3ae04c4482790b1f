"""Random graphs, random edits of them, and the same graphs under other names in another order."""

import copy
import itertools

UNARY = ["Relu", "Sigmoid", "Tanh", "Neg", "Abs"]
BINARY = ["Add", "Sub", "Mul", "Div"]


class Net:
    """Ops by name, each with one result of that name. Every op of `ops` comes after its inputs."""

    def __init__(self, *inputs):
        self.inputs, self.outputs = list(inputs), []
        self.ops, self.weights = {}, {}
        self.numbers = itertools.count()

    def add(self, kind, *inputs, module="", **attributes):
        name = f"n{len(self.ops)}"
        self.ops[name] = {
            "type": kind,
            "inputs": list(inputs),
            "attributes": attributes,
            "module": module,
        }
        return name

    def weight(self, *shape):
        name = f"w{len(self.weights)}"
        self.weights[name] = list(shape)
        return name

    def copy(self):
        other = Net(*self.inputs)
        other.outputs = list(self.outputs)
        other.ops, other.weights = copy.deepcopy((self.ops, self.weights))
        return other

    def readers(self, value):
        return [name for name, op in self.ops.items() if value in op["inputs"]]

    def neighbours(self, name):
        return {*self.ops[name]["inputs"], *self.readers(name)}

    def redirect(self, old, new):
        for op in self.ops.values():
            op["inputs"] = [new if value == old else value for value in op["inputs"]]
        self.outputs = [new if value == old else value for value in self.outputs]

    def document(self, rng=None):
        """Its model document, and the name that each thing has there. `rng` scrambles both."""
        own = [*self.inputs, *self.ops, *self.weights]
        numbers = rng.sample(range(len(own)), len(own)) if rng else None
        names = {name: f"v{numbers[i]}" if rng else name for i, name in enumerate(own)}
        ops = [
            {
                **op,
                "name": names[name],
                "inputs": [names[value] for value in op["inputs"]],
                "outputs": [names[name]],
                "module": "" if rng else op["module"],
            }
            for name, op in self.ops.items()
        ]
        rows = [{"path": names[w], "dtype": "f32", "shape": s} for w, s in self.weights.items()]
        if rng:
            rng.shuffle(ops)
            rng.shuffle(rows)
        graph = {
            "inputs": [names[name] for name in self.inputs],
            "outputs": [names[name] for name in self.outputs],
            "ops": ops,
        }
        return {"graph": graph, "tensors": rows}, names


def tangle(rng, size):
    """No two ops do the same to the same inputs, which would give an edit two readings."""
    net = Net("x", "y")
    values, seen = ["x", "y"], set()
    while len(net.ops) < size:
        pool = values[-6:] if rng.random() < 0.85 else values
        kind = rng.choice([*UNARY, *BINARY, "Softmax", "MatMul"])
        inputs = rng.sample(pool, 2 if kind in BINARY else 1)
        if (kind, *sorted(inputs)) in seen:
            continue
        seen.add((kind, *sorted(inputs)))
        if kind == "MatMul":
            inputs.append(net.weight(4, 4))
        attributes = {"axis": rng.randrange(2)} if kind == "Softmax" else {}
        values.append(net.add(kind, *inputs, **attributes))
    net.outputs = [name for name in net.ops if not net.readers(name)]
    return net


def add_layer(net, x, module):
    def linear(value):
        return net.add("MatMul", value, net.weight(4, 4), module=module)

    norm = net.add("LayerNormalization", x, net.weight(4), module=module)
    query, key, value = linear(norm), linear(norm), linear(norm)
    scores = net.add("MatMul", query, net.add("Transpose", key, module=module), module=module)
    scores = net.add(
        "Softmax", net.add("Add", scores, "mask", module=module), module=module, axis=1
    )
    x = net.add("Add", x, linear(net.add("MatMul", scores, value, module=module)), module=module)
    inner = linear(net.add("Relu", linear(x), module=module))
    return net.add("Add", x, inner, module=module)


def tower(layers):
    net = Net("x", "mask")
    x = "x"
    for i in range(layers):
        x = add_layer(net, x, f"layers.{i}")
    net.outputs = [x]
    return net


# Each edits one op, and returns what should be found; or None if the op is not of its kind.


def retype(net, name, rng):
    op = net.ops[name]
    op["type"] = "Pow" if len(op["inputs"]) == 2 else "Exp"
    return "changed", name


def set_attribute(net, name, rng):
    net.ops[name]["attributes"]["axis"] = 3
    return "changed", name


def resize_weight(net, name, rng):
    weight = net.ops[name]["inputs"][-1]
    if weight in net.weights:
        net.weights[weight][-1] += 1
        return "changed", name


def swap(net, name, rng):
    if len(net.ops[name]["inputs"]) == 2:
        net.ops[name]["inputs"].reverse()
        return "changed", name


def rewire(net, name, rng):
    inputs = net.ops[name]["inputs"]
    earlier = [*net.inputs, *itertools.takewhile(lambda other: other != name, net.ops)]
    others = [value for value in earlier if value not in inputs]
    if len(inputs) == 2 and inputs[1] not in net.weights and others:
        inputs[rng.randrange(2)] = rng.choice(others)
        return "changed", name


def insert(net, name, rng):
    new = f"new{next(net.numbers)}"
    net.redirect(name, new)
    ops = list(net.ops.items())
    op = {"type": "Erf", "inputs": [name], "attributes": {}, "module": net.ops[name]["module"]}
    ops.insert(list(net.ops).index(name) + 1, (new, op))
    net.ops = dict(ops)
    return "added", new


def remove(net, name, rng):
    op = net.ops[name]
    source = op["inputs"][0]
    around = {*net.neighbours(name), *net.readers(source)} - {name}
    has_twin = any(net.ops[other]["type"] == op["type"] for other in around if other in net.ops)
    if len(op["inputs"]) == 1 and not has_twin and name not in net.outputs:
        net.redirect(name, source)
        del net.ops[name]
        return "removed", name


EDITS = [retype, set_attribute, resize_weight, swap, rewire, insert, remove]


def edited(net, rng, count):
    """A copy with `count` edits of ops that are not neighbours, and the set of those edits."""
    after, made, touched = net.copy(), set(), set()
    while len(made) < count:
        name = rng.choice(list(net.ops))
        if name in touched:
            continue
        found = rng.choice(EDITS)(after, name, rng)
        if found:
            made.add(found)
            touched |= {name, *net.neighbours(name)}
            touched |= after.neighbours(name) if name in after.ops else set()
    return after, made
