"""What a release offered still works, with the same meaning. Anything may be added to it."""

import json
import shutil

import pytest
import tenscope
from helpers import FIXTURES, command_names, output
from released import surface
from released.conversation import Replay, assert_answers, scene_of
from released.surface import RELEASES, load
from watched import TOKEN

# An action that the explorer's help now words in another way: {released words: today's}.
REWORDED = {
    "a tensor's gradient or optimizer state; a module's input or output": (
        "a gradient or optimizer state; a module's input or output"
    )
}


def each(name, names=list):
    """Runs a test for each release, and each name in its file."""
    pairs = [(release, key) for release in RELEASES for key in names(load(release, name))]
    ids = [f"{release.name}: {key}" for release, key in pairs]
    return pytest.mark.parametrize(("release", "name"), pairs, ids=ids)


each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture
def replay(lab, release):
    """The lab, with the sources that the lines name and the released agent's answers."""
    surface.lay_out(lab.folder, release)
    return Replay(lab, load(release, "module-conversation"))


def test_a_release_is_pinned():
    assert RELEASES


@each("commands")
def test_a_command_line_means_the_same(lab, replay, release, name):
    pinned = load(release, "commands")[name]
    replay.play(scene_of(name))
    seen, _ = surface.observe(lab, name, pinned.pop("probe", None))
    assert {key: seen.get(key) for key in pinned} == pinned
    assert not replay.unasked()


@each("flags")
def test_a_command_offers_its_flags(release, name):
    offered = surface.flags(output(*name.split(), "--help"))
    assert set(load(release, "flags")[name]) <= set(offered)
    assert not name or name in command_names()


@each("json-keys")
def test_json_keeps_its_keys_and_their_types(lab, replay, release, name):
    pinned = load(release, "json-keys")[name]
    for number, line in pinned["lines"].items():
        wanted = {}
        for key, lines in pinned["keys"].items():
            path, _, kind = key.rpartition(" ")
            if lines == "all" or number in lines.split():
                wanted.setdefault(path, set()).add(kind)
        replay.play(scene_of(line))
        result = surface.run(lab, line)
        today = surface.types(surface.documents(result.stdout))
        assert not surface.lost_types(wanted, today), (line, result.stderr)


@each_release
def test_tensors_keep_their_paths(lab, replay, release):
    for source, paths in load(release, "tensor-paths").items():
        assert set(paths) <= set(surface.tensor_paths(lab, source)), source


@each_release
def test_a_newer_commands_name_alone_opens_a_path_of_that_name(lab, release):
    """As it did when it was no command. So does a word that is nearly one."""
    expected = output(FIXTURES / "pytorch" / "sharded").splitlines()[1:]
    for name in {*command_names(), "trea"} - set(load(release, "flags")):
        shutil.copytree(FIXTURES / "pytorch" / "sharded", lab.folder / name)
        assert lab.run(name, cwd=lab.folder).stdout.splitlines()[1:] == expected, name
        assert lab.report(name, cwd=lab.folder)["totals"]["tensors"] == 4, name


@each("keys", lambda keys: keys["screens"])
def test_a_screens_keys_do_the_same(release, name):
    pinned = load(release, "keys")
    today = surface.keys_of_screen(surface.key_sections(), pinned["screens"][name])
    for key, action in surface.keys_of_screen(pinned["sections"], pinned["screens"][name]).items():
        assert REWORDED.get(action, action) in today.get(key, ""), key


@each("keys", lambda keys: keys["tabs"])
def test_the_explorer_opens_and_its_screens_keep_their_digits(lab, replay, release, name):
    replay.play("explorer")
    with surface.explore(lab, name) as ui:
        ui.see(*load(release, "keys")["tabs"][name])


@each("agent", lambda agent: agent["functions"])
def test_a_function_takes_the_same_calls(release, name):
    pinned = load(release, "agent")["functions"][name]
    today = surface.signatures(tenscope)[name]
    positional = [parameter for parameter in pinned if parameter[1] == "POSITIONAL_OR_KEYWORD"]
    assert today[: len(positional)] == positional
    assert all(parameter in today for parameter in pinned)
    added = [parameter for parameter in today if parameter not in pinned]
    assert all(default or kind.startswith("VAR_") for _, kind, default in added)
    # A new keyword would take a name away from the caller's scalars.
    keywords = [name for name, kind, _ in added if kind != "POSITIONAL_ONLY"]
    assert not (keywords and pinned[-1][1] == "VAR_KEYWORD")


@each_release
def test_the_launcher_offers_its_flags(lab, release):
    page = "\n".join(lab.python("-m", "tenscope", "--help").finish()[0])
    assert set(load(release, "agent")["launcher"]) <= set(surface.flags(page))


@each_release
@pytest.mark.parametrize("way", ["flags", "variables", "arguments"])
def test_the_agent_takes_its_settings(lab, release, way):
    source, env = (release / "arrays.py").read_text(), {"TENSCOPE_TOKEN": TOKEN}
    words = ["train.py"]
    if way == "flags":
        words = ["-m", "tenscope", "--break-on-nan", "--report", "r.json", "--listen", "0"]
        words += ["-m", "train"]
    elif way == "variables":
        env.update(TENSCOPE_BREAK_ON_NAN="1", TENSCOPE_REPORT="r.json", TENSCOPE_LISTEN="0")
    else:
        source = source.replace("})\n", "}, break_on_nan=True, report='r.json', listen='0')\n")
    lab.write(source)
    process = lab.python(*words, **env)
    address = process.stderr.readline().split()[-1]
    assert address.startswith("127.0.0.1:")
    assert "fc.bias" in lab.stats(f"live:{address}", env={"TENSCOPE_TOKEN": TOKEN})
    (lab.folder / "sicken").touch()
    process.finish()
    fault = json.loads((lab.folder / "r.json").read_text())["metadata"]["fault"]
    assert (fault["kind"], fault["tensor"]) == ("NaN", "fc.bias")


@each_release
def test_the_agent_answers_the_released_viewer(lab, release):
    process = surface.launch(lab, release / "arrays.py")
    assert_answers(lab, process, load(release, "arrays-conversation"))
