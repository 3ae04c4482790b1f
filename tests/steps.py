"""The document of a recorded step with gradient accumulation and a checkpoint."""

import json

LONG = "a_module_with_a_name_that_is_far_too_long_for_a_narrow_screen"


def write_step(path, micro_batches=3):
    ops, inputs = [], ["cache"]

    def add(kind, module, operands, number, **marks):
        name = f"v{len(ops)}"
        op = {"type": f"aten.{kind}", "domain": "aten", "module": module, **marks}
        ops.append({**op, "inputs": operands, "outputs": [name], "micro_batch": number})
        return name

    gradient = None
    for number in range(1, micro_batches + 1):
        inputs.append("x" if number == 1 else f"x#{number}")
        hidden = add("mm.default", f"block.{LONG}", [inputs[-1], "w"], number)
        loss = add("tanh.default", "block.act", [hidden], number)
        again = {"backward": True, "recomputed": True}
        hidden = add("mm.default", f"block.{LONG}", [inputs[-1], "w"], number, **again)
        hidden = add("tanh.default", "block.act", [hidden], number, **again)
        back = add("tanh_backward.default", "block.act", [loss, hidden], number, backward=True)
        back = add("mm.default", f"block.{LONG}", [back, inputs[-1]], number, backward=True)
        if gradient:
            back = add("add_.Tensor", "", [gradient, back], number, backward=True)
        gradient = back
    names = inputs[1:] + [op["outputs"][0] for op in ops]
    values = [{"name": name, "dtype": "f32", "shape": [32, 32]} for name in names]
    values.append({"name": "cache", "dtype": "f32", "shape": [0]})
    graph = {"inputs": inputs, "outputs": [gradient], "values": values, "ops": ops}
    tensors = [{"path": "w", "dtype": "f32", "shape": [32, 32]}]
    document = {"tenscope": 1, "tensors": tensors, "graph": {"origin": "recorded", **graph}}
    path.write_text(json.dumps(document))
    return path
