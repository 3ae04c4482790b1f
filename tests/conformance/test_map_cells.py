"""The map of what llama-quantize makes, and of a program that trains."""

import subprocess

import gguf
import numpy as np
import pytest
from converted import converted, llama_tool
from helpers import output, report
from mapped import METRICS, PAIR_METRICS, values_of
from screen import Explorer
from watched_torch import Program


def decoded(path):
    return {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("family", ["llama", "mixtral", "gpt_oss"])
def test_a_quantized_file(tmp_path, family):
    _, folder, exact = converted(family, tmp_path, hidden_size=256)
    path = tmp_path / "small.gguf"
    command = [llama_tool("llama-quantize"), exact, path, "Q4_K_M", "1"]
    subprocess.run(command, capture_output=True, check=True)
    before, after = decoded(exact), decoded(path)

    def own(arrays, cell):
        array = arrays[cell["path"]].astype(np.float64)
        return array[cell["expert"]] if "expert" in cell else array

    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for cell in report("map", path, "--metric", "bits")["cells"]:
        tensor = stored[cell["path"]]
        assert cell["dtype"] == tensor.tensor_type.name.lower()
        assert cell["value"] == 8 * tensor.n_bytes / tensor.n_elements
    for metric in "rms", "kurtosis":
        for cell in report("map", path, "--metric", metric)["cells"]:
            assert cell["value"] == pytest.approx(METRICS[metric](own(after, cell)), rel=1e-4)
    for cell in report("map", path, folder)["cells"]:
        expected = PAIR_METRICS["error"](own(after, cell), own(before, cell))
        assert cell["value"] == pytest.approx(expected, rel=1e-4), cell

    by_type = {}
    for cell in report("map", exact, path)["cells"]:
        error = PAIR_METRICS["error"](own(before, cell), own(after, cell))
        by_type.setdefault(stored[cell["path"]].tensor_type.name.lower(), []).append(100 * error)
    heading = output("map", exact, path).splitlines()[0]
    shown = dict(loss.split() for loss in heading.partition("median ")[2].split(", "))
    medians = {name: np.median(found) for name, found in by_type.items() if name != "f32"}
    assert {name: float(text) for name, text in shown.items()} == pytest.approx(medians, rel=0.05)

    def errors(first):
        """The converter only moves values, so the folder's cells have those of the f32 file."""
        cells = report("map", first, path)["cells"]
        kept = [cell for cell in cells if cell.get("column") in ("q", "v", "e_down", "down")]
        return {(cell["layer"], cell["column"], cell.get("expert")): cell["value"] for cell in kept}

    assert errors(folder) == pytest.approx(errors(exact), rel=1e-4)


# The gradients never change, and each step multiplies the weights of layer i by 1 + i / 1000.
TRAINER = """
import numpy as np
import tenscope
torch.manual_seed(0)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.ModuleDict({"fc1": nn.Linear(8, 8)}) for _ in range(4))
        self.layers[0].requires_grad_(False)
        self.factors = {name: torch.randn_like(one) for name, one in self.named_parameters()}
    def forward(self):
        return sum((one * self.factors[name]).sum() for name, one in self.named_parameters())
model = Net()
np.savez("gradients.npz", **model.factors)
groups = [
    {"params": layer.parameters(), "weight_decay": -i * 1e5} for i, layer in enumerate(model.layers)
]
optimizer = torch.optim.SGD(groups[1:], lr=1e-8)
tenscope.watch(model)
while True:
    optimizer.zero_grad()
    model().backward()
    optimizer.step()
    time.sleep(0.01)
"""


def test_gradients_and_updates_of_a_process(lab):
    program = Program(lab, TRAINER)
    program.running()
    source = f"live:{program.pid}"
    gradients = np.load(lab.folder / "gradients.npz")
    for metric in "gradient", "update":
        result = lab.report("map", source, "--metric", metric)
        assert result["step"] > 0
        assert len(result["cells"]) == 8
        for cell in result["cells"]:
            if cell["layer"] == 0:
                assert cell["value"] is None
            elif metric == "gradient":
                assert cell["value"] == pytest.approx(METRICS["rms"](values_of(gradients, cell)))
            else:
                assert cell["value"] == pytest.approx(cell["layer"] / 1000, rel=0.01)
    with Explorer(source, size=(80, 24), env={"XDG_RUNTIME_DIR": lab.folder}) as ui:
        ui.see("9 Map")
        ui.type("9M")
        ui.see("update, estimated", ".00200", "step ")
        ui.type("M")
        ui.see("gradient rms", "Most unusual", "2 cells without a figure")
