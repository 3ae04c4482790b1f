"""What counts as a step, and which step a loss, a gradient or a sample is from."""

import json

import pytest
from watched_torch import Program, record, sample


def test_steps_count_once(lab):
    program = Program(
        lab,
        """
        class Own(torch.optim.SGD):
            def step(self):
                super().step()

        model = nn.Linear(2, 2)
        torch.optim.SGD(model.parameters())
        first, second = Own([model.weight]), Own([model.bias])
        scaler = torch.amp.GradScaler("cpu")
        for step in range(6):
            scaler.scale(model(torch.ones(2)).sum() * (1e38 if step == 2 else 1)).backward()
            scaler.step(first), scaler.step(second), scaler.update()
            model.zero_grad()
        wait()
        """,
    )
    program.waiting()
    assert [(row["step"], row["counts"]) for row in lab.processes()] == [(5, "optimizer")]
    program.finish()


def test_scaled_gradients_are_labelled(lab):
    program = Program(
        lab,
        """
        model = nn.Linear(2, 1)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)
        scaler = torch.amp.GradScaler("cpu", init_scale=1024, growth_interval=10**9)
        for step in steps():
            optimizer.zero_grad()
            output = model(torch.ones(2))
            scaler.scale((output - output.detach() + 5).sum()).backward()
            scaler.step(optimizer), scaler.update()
        """,
    )
    program.running()
    shown = lab.run("show", "live:", "bias@grad")
    assert "1024." in shown.stdout and "loss scale of 1024" in shown.stderr
    assert sample(lab, "")["modules"][""]["gradient"] == pytest.approx(3**0.5)
    event = json.loads(lab.run("watch", "--json", "-n", 2).stdout.splitlines()[-1])
    assert event["scalars"]["loss"] == pytest.approx(5)
    program.finish()


def test_a_loss_is_that_of_one_whole_step(lab):
    """A viewer comes between two backward passes of step 2, and the scaler then skips a step."""
    program = Program(
        lab,
        """
        model = nn.Linear(2, 1)
        optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler("cpu")
        for step in range(1, 6):
            for half in range(2):
                output = model(torch.ones(2)) * (1e36 if step == 4 else 1)
                scaler.scale((output - output.detach() + 5).sum()).backward()
                if (step, half) == (2, 0):
                    wait()
            time.sleep(0.03)
            scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        """,
    )
    program.waiting()
    wire = lab.wire(program.pid)
    wire.ask("subscribe")
    program.finish()
    assert [wire.event("step")["scalars"].get("loss") for _ in range(3)] == [10, 10, 10]


def test_samples_are_of_their_own_step_and_repeat_no_warning(lab):
    program = Program(
        lab,
        """
        import sys, tenscope, warnings
        model = nn.Sequential(nn.Identity(), nn.Linear(1, 1))
        tenscope.watch(model)
        warnings.resetwarnings()
        for step in steps():
            model(torch.full((1,), float(step)))
            warnings.warn("said once")
            tenscope.step()
        """,
    )
    wires = [program.running(), lab.wire(program.pid)]
    for wire in wires * 3:  # each has the modules hooked in steps that the other skips
        wire.ask("subscribe", samples=True)
        for _ in range(2):
            event = wire.event("sample")
            squares = {row[0]: row[4] for row in event["modules"]}
            assert squares["0"] == event["step"] ** 2
    assert program.finish().count("UserWarning: said once") <= 2


@pytest.mark.parametrize("call", ["model(x)", "model.forward(x)"])
def test_inference_counts_calls(lab, call):
    program = Program(
        lab,
        f"""
        import copy
        model = copy.deepcopy(nn.Sequential(nn.Linear(2, 3), nn.Tanh()))
        open("waiting", "w").close()
        with torch.inference_mode():
            for step in steps():
                x = torch.ones(2)
                {call}
        """,
    )
    program.waiting()
    wire = lab.wire(program.pid)
    assert lab.values("live:", "0@input").tolist() == [1, 1]
    assert [op["module"] for op in record(wire)["ops"]][-1] == "1"
    assert wire.pause()["counts"] == "calls"
    wire.close()
    program.finish()


def test_calls_are_counted_of_a_model_that_replaces_another(lab):
    program = Program(
        lab,
        """
        from tenscope.runtime import agent
        first = nn.Linear(2, 2)
        for step in steps():
            first(torch.ones(2))
            if agent.clock.step > 2:
                break
        second = nn.Linear(2, 3)
        for step in steps():
            second(torch.ones(2))
        """,
    )
    lab.wire(program.pid)
    assert "step 9" in lab.run("watch", "-n", 12).stdout
    program.finish()


def test_weights_that_are_frozen_by_turns_have_gradients(lab):
    program = Program(
        lab,
        """
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
        optimizers = [torch.optim.Adam(half.parameters()) for half in model]
        for step in steps():
            for half, optimizer in zip(model, optimizers):
                model.zero_grad(), model.requires_grad_(False), half.requires_grad_(True)
                model(torch.ones(2)).sum().backward()
                optimizer.step()
        """,
    )
    program.running()
    assert list(lab.values("live:", "1.bias@grad")) == [1]
    second = sample(lab, "")["modules"]["1"]
    assert second["gradient"] >= 1 and second["update"] > 0
    program.finish()
