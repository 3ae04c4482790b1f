"""The diagram of boxes and arrows, read back from its printed lines."""

import random
import re
from collections import Counter

import pytest
from helpers import ROOT, on_terminal, output, refusal, write_document
from steps import write_step

SAMPLE = ROOT / "data" / "digits.onnx"
WAYS = {"│": "ud", "─": "lr", "╭": "dr", "╮": "dl", "╰": "ur", "╯": "ul"}
WAYS |= {"├": "udr", "┤": "udl", "┬": "dlr", "┴": "ulr", "┼": "udlr"}
STEPS = {"d": (1, 0), "l": (0, -1), "r": (0, 1)}
BACK = {"d": "u", "l": "r", "r": "l"}


def boxes(source, *arguments):
    return output("graph", source, "--format", "boxes", *arguments)


class Picture:
    """A sign has no name, and is known by its place."""

    def __init__(self, text):
        self.rows = text.splitlines()
        self.cells = {(y, x): c for y, row in enumerate(self.rows) for x, c in enumerate(row)}
        self.covered, self.doors, self.starts = set(), {}, {}
        self.named, self.unnamed = set(), Counter()
        for y, row in enumerate(self.rows):
            for found in re.finditer(r"│ (?:● )?([nxy]\d+)\b", row):
                self.read_frame(y - 1, found.start(), found[1])
            for found in re.finditer(r"(?<!│ )● (\w+)", row):
                self.doors[y, found.start(), "d"] = found[1]
                self.starts[found[1]] = y, found.start()
            for found in re.finditer(r"\(\+\)", row):
                x = found.start() + 1
                for door in (y, x, "d"), (y, x + 2, "l"), (y, x - 2, "r"):
                    self.doors[door] = y, x
                self.starts[y, x] = y, x

    def read_frame(self, top, left, name):
        border = re.match("╭[─┴]+╮", self.rows[top][left:])[0]
        right, bottom = left + len(border), top + 1
        while self.rows[bottom][left] != "╰":
            text = self.rows[bottom][left:right]
            assert re.fullmatch(f"│[^{''.join(WAYS)}]+│", text), "a wire passes through a box"
            self.named |= {(source, name) for source in re.findall(r"← (\w+)", text)}
            self.unnamed[name] += sum(map(int, re.findall(r"and (\d+) more", text)))
            bottom += 1
        assert re.fullmatch("╰─+┬?─+╯", self.rows[bottom][left:right])
        self.covered |= {(y, x) for y in range(top, bottom + 1) for x in range(left, right)}
        self.doors |= {(top, left + i, "d"): name for i, c in enumerate(border) if c == "┴"}
        if "┬" in self.rows[bottom][left:right]:
            self.starts[name] = bottom, self.rows[bottom].index("┬", left)

    def follow(self, start, seen):
        """The boxes that a wire leads to. It never turns upwards, nor into one that it crosses."""
        ends, heads = set(), [(*start, "d")]
        while heads:
            y, x, way = heads.pop()
            y, x = y + STEPS[way][0], x + STEPS[way][1]
            if (y, x, way) in self.doors:
                ends.add(self.doors[y, x, way])
                continue
            assert (y, x) not in self.covered, "a wire runs into a box"
            if self.cells[y, x] == "│" and way != "d":
                heads.append((y, x, way))
                continue
            assert BACK[way] in WAYS[self.cells[y, x]], "a wire is broken"
            seen.add((y, x))
            heads += [(y, x, on) for on in WAYS[self.cells[y, x]] if on not in ("u", BACK[way])]
        return ends

    def edges(self):
        seen, edges = set(), set()
        for source, (y, x) in self.starts.items():
            if self.cells[y, x] == "┬" or "u" in WAYS.get(self.cells.get((y + 1, x)), ""):
                edges |= {(source, end) for end in self.follow((y, x), seen)}
        wires = {at for at, c in self.cells.items() if c in WAYS} - self.covered
        assert wires == seen, "a wire comes from nowhere"
        return edges

    def crossings(self):
        return sum(len(re.findall("[─╭╰├┬┴┼]│(?=[─╮╯┤┬┴┼])", row)) for row in self.rows)


def write(folder, needs, adds=()):
    """`needs` has the sources of each op: inputs x0, x1 ... and other ops. What nothing needs is an
    output."""
    used = {source for sources in needs.values() for source in sources}
    inputs = sorted(source for source in used if source not in needs)
    ends = [name for name in needs if name not in used][:6]
    results = {name: f"v{name}" for name in needs} | {name: f"y{name[1:]}" for name in ends}
    ops = [
        {
            "name": name,
            "type": "Add" if name in adds else "Sum",
            "inputs": [results.get(source, source) for source in sources],
            "outputs": [results[name]],
        }
        for name, sources in needs.items()
    ]
    values = [{"name": name, "dtype": "f32", "shape": [4] * int(name[1:])} for name in inputs]
    outputs = [results[name] for name in ends]
    graph = {"inputs": inputs, "outputs": outputs, "values": values, "ops": ops}
    edges = {(source, name) for name, sources in needs.items() for source in sources}
    return write_document(folder / "m", graph=graph), edges | {(n, results[n]) for n in ends}


def by_structure(edges, adds):
    """An addition is known by what it adds."""
    keys = {}

    def key(node):
        if node not in keys:
            sources = frozenset(key(a) for a, b in edges if b == node) if adds(node) else None
            keys[node] = hash(sources) if sources else node
        return keys[node]

    return Counter((key(a), key(b)) for a, b in edges)


@pytest.mark.parametrize("seed", range(60))
def test_the_wires_of_random_graphs_are_their_edges(tmp_path, seed):
    rng = random.Random(seed)
    reach, most = rng.choice([(3, 2), (6, 2), (6, 3), (15, 2), (15, 4), (60, 2), (60, 7)])
    nodes, needs = [f"x{i}" for i in range(rng.randint(1, 5))], {}
    for i in range(rng.randint(2, 50)):
        near = nodes[-reach:]
        needs[f"n{i}"] = rng.sample(near, rng.randint(1, min(most, len(near))))
        nodes.append(f"n{i}")
    adds = {name for name, sources in needs.items() if len(sources) == 2 and rng.random() < 0.5}
    path, real = write(tmp_path, needs, adds)
    picture = Picture(boxes(path))
    drawn = picture.edges()
    assert not drawn & picture.named

    def is_add(node):
        return node in adds or isinstance(node, tuple)

    shown, wanted = by_structure(drawn | picture.named, is_add), by_structure(real, is_add)
    assert not shown - wanted, "an edge is made up"
    assert Counter(b for _, b in (wanted - shown).elements()) == +picture.unnamed, "one is lost"


@pytest.mark.parametrize("seed", range(10))
def test_nested_branches_and_residuals_do_not_cross(tmp_path, seed):
    rng, needs = random.Random(seed), {}

    def op(*sources):
        name = f"n{len(needs)}"
        needs[name] = list(sources)
        return name

    def block(source, depth):
        kind = rng.choice(["chain", "residual", "branches"]) if depth else None
        if kind == "chain":
            return block(block(source, depth - 1), depth - 1)
        if kind == "residual":
            return op(source, block(source, depth - 1))
        return op(block(source, depth - 1), block(source, depth - 1)) if kind else op(source)

    block(block("x1", 2), 2)
    path, real = write(tmp_path, needs)
    picture = Picture(boxes(path))
    assert picture.edges() == real and picture.crossings() == 0


def test_hundreds_of_branches_wrap_between_two_trunks(tmp_path):
    needs = {f"n{i}": ["x1"] for i in range(300)}
    path, real = write(tmp_path, needs | {"n300": list(needs)})
    picture = Picture(boxes(path))
    assert picture.edges() == real and max(map(len, picture.rows)) < 160


def test_skips_that_overlap_do_not_drift_sideways(tmp_path):
    needs = {"n0": ["x1"], "n1": ["n0"], "n2": ["n1"]}
    needs |= {f"n{i}": [f"n{i - 1}", f"n{i - 3}"] for i in range(3, 600)}
    path, real = write(tmp_path, needs)
    picture = Picture(boxes(path))
    assert picture.edges() == real and max(map(len, picture.rows)) < 300


def test_repeats_are_one_box_with_all_their_parameters():
    assert re.search(r"│ ▸ layers.0-3 ×4  Block +42.0 K", boxes(SAMPLE, "language_model"))
    assert "▸ layers.3" in boxes(SAMPLE, "language_model", "--no-fold")
    assert "› layers.2\n" in boxes(SAMPLE, "language_model.layers.2")


def test_a_level_names_what_is_around_it_and_shows_weights_in_their_boxes():
    text = boxes(SAMPLE, "language_model.layers.0.attn", "--dim", "batch=2")
    assert re.search("q_proj.*k_proj.*v_proj", text) and text.count("[32, 32]") == 4
    assert "○ attn_norm\n" in text and "○ Add\n" in text and "│ f32 [2, 10, 32]" in text
    assert "Softmax" in boxes(SAMPLE, "language_model.layers.0.attn#1")


def test_a_printed_diagram_fits_the_terminal(tmp_path):
    step = write_step(tmp_path / "step.json")
    printed = on_terminal(40, "graph", step, "block", "--format", "boxes")
    piped = boxes(step, "block")
    assert max(map(len, printed)) <= 40 < max(map(len, piped.splitlines()))


def test_the_ascii_form_has_the_same_columns():
    module = "language_model.layers.0"
    plain = boxes(SAMPLE, module, "--ascii")
    assert plain.isascii() and "(+)<--" in plain
    assert [*map(len, plain.splitlines())] == [*map(len, boxes(SAMPLE, module).splitlines())]


def test_a_part_and_a_module_in_it(tmp_path):
    for name in "decoder", "encoder":
        (tmp_path / f"{name}.onnx").write_bytes(SAMPLE.read_bytes())
    assert "▸ vision_tower" in boxes(tmp_path, "encoder")
    assert boxes(tmp_path, "encoder.vision_tower").startswith("encoder › vision_tower\n")


def test_a_level_that_is_not_there():
    def why(name):
        return refusal("graph", SAMPLE, "--format", "boxes", name)

    assert "nearest: vision_tower" in why("vision_towr")
    assert "no level 'vision_tower#99'" in why("vision_tower#99")


def test_a_training_step_marks_its_passes(tmp_path):
    path = write_step(tmp_path / "step.json")
    assert re.search("(?s)▸ block .*▸ block bwd.*← x .*micro-batches 2-3", boxes(path))
    assert re.match("(?s)graph › block bwd\n.* recomputed", boxes(path, "#2"))
