"""The break on a rule, in a program of plain arrays."""

import json

import pytest
from watched import until

PROGRAM = """
import sys
import numpy as np
import tenscope

params = {name: {"weight": np.full(4, 2.0)} for name in ("first", "second")}
grads = {name: {"weight": np.ones(4)} for name in params}
for step in range(1, 31):
    grads["first"]["weight"][:] = 50 if step == 25 else 1
    tenscope.watch(params, {"grad": grads})
    tenscope.step(loss=9.0 if step == 25 else 1.0, accuracy=float("nan") if step == 27 else 0.9)
print("done")
"""


def reports(lab):
    paths = lab.folder.glob("tenscope-*.json")
    return [json.loads(path.read_text())["metadata"]["fault"] for path in paths]


@pytest.mark.parametrize(
    "rules, step, finding",
    [
        ("spike", 25, "spike in step 25: loss 9, 9.0× its recent 1; in first, gradient 100, 50×"),
        ("loss>=9, loss < 0", 25, "loss>=9 in step 25: loss is 9; in first"),
        ("accuracy<0.5", 27, "accuracy<0.5 in step 27: accuracy is NaN"),
        ("step>0", 1, "no earlier step was seen"),
    ],
)
def test_it_reports_once_and_goes_on(lab, rules, step, finding):
    lines, errors = lab.python(lab.write(PROGRAM), TENSCOPE_BREAK_ON=rules).finish()
    [fault] = reports(lab)
    assert lines == ["done"] and finding in errors and fault["step"] == step
    assert fault["modules"]["second"]["weight"] == 4 and fault["modules"]["second"]["gradient"] == 2
    assert "first" in lab.run("tree", next(lab.folder.glob("tenscope-break-*.json"))).stdout


def test_a_scalar_that_never_comes_is_pointed_out(lab):
    _, errors = lab.python(lab.write(PROGRAM), TENSCOPE_BREAK_ON="los>5").finish()
    assert errors.count("no step has had 'los' yet, only accuracy, loss, seconds") == 1
    assert not reports(lab)


@pytest.mark.parametrize("rule", ["spik", "loss>", "loss=1", ">1", "loss>nan", "a<1<2"])
def test_a_bad_rule_stops_the_launcher(lab, rule):
    _, errors = lab.python("-m", "tenscope", "--break-on", rule, lab.write(PROGRAM)).finish(2)
    assert f"'{rule}' is no rule" in errors


def test_a_viewer_arms_it_and_holds_the_process(lab, counter):
    assert "'loss' is no rule" in lab.refusal("watch", counter.pid, "--break-on", "loss")
    watcher = lab.viewer("watch", counter.pid, "--json", "--break-on", "other>1e300")
    fault = json.loads(watcher.line('"broken"'))["fault"]
    [process] = lab.processes()
    assert (process["state"], process["step"]) == ("broken", fault["step"])
    assert (lab.values(f"live:{counter.pid}", "layer.bias") == fault["step"]).all()
    assert (fault["kind"], fault["module"]) == ("rule", "layer")

    wire = lab.wire(counter.pid)
    assert wire.ask("break_on", rules="nan, loss<0")["status"]["armed"]
    assert lab.processes()[0]["break_on"] == "loss<0"
    assert "break_on" not in wire.ask("break_on", rules="")["status"]
    watcher.kill()
    until(lambda: wire.status()["step"] > fault["step"])
