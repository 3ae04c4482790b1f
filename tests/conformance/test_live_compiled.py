"""The agent beside PyTorch's compiler and tracers."""

from watched_torch import Program, record, sample


def test_compiled_code_is_compiled_once(lab):
    program = Program(
        lab,
        """
        import warnings
        warnings.simplefilter("error")
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph.forward

        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        optimizer = torch.optim.SGD(model.parameters())
        open("waiting", "w").close()
        while not os.path.exists("watched"):
            time.sleep(0.01)
        for step in steps():
            compiled(torch.ones(2)).sum().backward()
            optimizer.step()
        print("graphs", len(graphs), bool(nn.modules.module._has_any_global_hook()))
        print(torch._dynamo.eval_frame._stance.stance, torch._C._len_torch_dispatch_stack())
        """,
    )
    program.waiting()
    early = lab.wire(program.pid)
    early.ask("subscribe")
    (lab.folder / "watched").touch()
    wire = program.running()
    early.close()
    assert sample(lab, "")["modules"]["0"].keys() == {"weight", "gradient", "update"}
    assert lab.values("live:", "1@output").shape == (3,)
    assert ("1", "aten.tanh_backward.default") in {
        (o["module"], o["type"]) for o in record(wire)["ops"]
    }
    wire.reach(wire.status()["step"] + 3)
    assert "graphs 1 False\ndefault 0" in program.finish()


def test_control_flow_keeps_its_gradients_in_an_armed_step(lab):
    """torch.cond needs the compiler to find the parameters that its branches use."""
    program = Program(
        lab,
        """
        import tenscope
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        optimizer, compile = torch.optim.SGD(model.parameters(), lr=0), torch.compile
        found = []
        for step in range(3):
            if step == 1:
                tenscope.watch(model, optimizer, break_on_nan=True)
            optimizer.zero_grad()
            x = model[0](torch.ones(2))
            y = torch.cond(x.sum() < 99, lambda x: model[1](x), lambda x: x.cos(), (x,))
            y.sum().backward()
            found.append([one.grad.tolist() for one in model.parameters()])
            optimizer.step()
        assert found[0] == found[1] == found[2]
        (model(torch.ones(2)) - 99).sqrt()
        optimizer.step()
        assert torch.compile is compile
        """,
    )
    assert "NaN made by aten.sqrt" in program.finish()


def test_threads_that_call_an_armed_model_leave_the_compiler_as_it_was(lab):
    source = """
        import threading
        from tenscope.runtime import agent
        from torch._dynamo import eval_frame
        set_stance, is_first = torch.compiler.set_stance, threading.Lock()
        def slow_at_first(*args):
            stance = set_stance(*args)
            time.sleep(0.2 * is_first.acquire(blocking=False))
            return stance
        torch.compiler.set_stance = slow_at_first
        model = nn.Linear(2, 2)
        serve = lambda: model(torch.ones(2))
        threads = [threading.Thread(target=serve) for _ in range(2)]
        [one.start() for one in threads], [one.join() for one in threads]
        agent.arm(False)
        serve(), serve()
        assert not is_first.acquire(blocking=False) and eval_frame._stance.stance == "default"
        """
    Program(lab, source, "--break-on-nan").finish()


def test_a_viewer_changes_no_hook_while_the_first_graph_is_compiled(lab):
    source = """
        def backend(graph, inputs):
            open("waiting", "w").close()
            while not os.path.exists("watched"):
                time.sleep(0.01)
            print("hooked while compiling:", bool(nn.modules.module._has_any_global_hook()))
            return graph.forward

        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        torch.compile(model, backend=backend)(torch.ones(2))
        print("hooked afterwards:", bool(nn.modules.module._has_any_global_hook()), flush=True)
        """
    program = Program(lab, source)
    program.waiting()
    lab.wire(program.pid).ask("subscribe")
    (lab.folder / "watched").touch()
    printed = program.finish()
    assert "hooked while compiling: False" in printed and "hooked afterwards: True" in printed


def test_a_compiled_function_that_calls_backward_does_not_hang(lab):
    """The backward graph is compiled at its first call, while the compiler takes up each frame."""
    source = """
        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        train = torch.compile(lambda x: model(x).sum().backward(), backend="aot_eager")
        wait()
        train(torch.ones(2))
        print("gradient:", model[0].bias.grad.shape)
        """
    program = Program(lab, source)
    program.waiting()
    lab.wire(program.pid).ask("subscribe")
    assert "gradient: torch.Size([3])" in program.finish()


def test_tracers_and_swaps_meet_nothing_of_the_agent(lab):
    """With a viewer there, and a break armed."""
    program = Program(
        lab,
        """
        import warnings, weakref
        model, x = nn.Sequential(nn.Linear(2, 1)), torch.ones(2)
        optimizer = torch.optim.SGD(model.parameters())
        def train():
            model(x).sum().backward()
            optimizer.step(), optimizer.zero_grad()
        train()
        wait()
        train()

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.jit.trace(model, x, check_trace=False)
            own = x.clone().requires_grad_()
            torch.jit.trace(lambda x: x.sum().backward() or x + 1, own, check_trace=False)
        print("warned:", [one.filename for one in caught if "/tenscope/" in one.filename])

        train()
        torch.__future__.set_swap_module_params_on_conversion(True)
        model.double().float()
        torch.__future__.set_swap_module_params_on_conversion(False)
        train()
        torch.export.export(model, (x,), strict=True)

        hidden = own * 2
        reference = weakref.ref(hidden)
        torch.amp.GradScaler("cpu").scale(hidden.square().sum())
        del hidden
        print("kept:", reference())

        torch._dynamo.reset()
        train()
        with torch._dynamo.config.patch(compiled_autograd=True):
            torch.compile(lambda: model(x).sum().backward(), backend="eager")()
        seen = (one() for one in torch._dynamo.convert_frame.input_codes.seen)
        print("compiled:", [one for one in seen if one and "tenscope/pytorch" in one.co_filename])
        """,
        "--break-on",
        "loss>1e9",
    )
    program.waiting()
    lab.wire(program.pid).ask("subscribe")
    said = program.finish()
    assert "warned: []" in said and "kept: None" in said and "compiled: []" in said
