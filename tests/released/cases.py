"""What record.py asks of a release. Each release keeps its own copy with the answers, so these
lists may change freely. The names are those of surface.lay_out; `live:` is a replayed process."""

ONNX = "onnx/script.onnx"
SIZES = "--dim batch=2 --dim length=9"
MODULE = "pytorch/module.pt"
WEIGHT = "data/digits language_model.lm_head.weight"
PAIR = "before.safetensors after.safetensors"
WORDS = r"\S+"
LINES = r"(?m)^.+$"
LABELS = r"(?m)^ *[\w.-]+(?=:)"

# A command line, and what in its output carries its meaning: the values under some JSON keys, each
# written with a leading dot, or the matches of a regular expression. Without one, only the exit
# status is kept. Wording and layout are left out, since they may change.
LINES_AND_PROBES = [
    ("--version", r"^tenscope \d"),
    ("-V", r"^tenscope \d"),
    ("--help", r"Usage"),
    ("-h", r"Usage"),
    ("help diff", r"tenscope diff SOURCE"),
    ("--man-page", r"(?m)^\.TH"),
    ("--complete summ", WORDS),
    ("", None),
    ("--no-such-flag", None),
    ("absent.safetensors", None),
    ("tree", None),
    (MODULE, LABELS),
    (f"{MODULE} --json", ".params"),
    ("demo", r"^\w+"),
    ("demo --json", ".type"),
    ("tree data/digits.pt --depth 1", LABELS),
    ("tree data/digits.pt --depth 2 --no-fold", r"layers\.[\d-]+"),
    ("tree data/digits.pt --modalities", r"Modalities|images|Encoders|Language Model"),
    ("tree data/digits.pt --modalities --ascii", r"[^\x00-\x7f]"),
    (f"tree {MODULE} --tensors", r"running_\w+"),
    ("tree data/digits.pt --depth 1 --sort name", LABELS),
    ("tree data/digits.pt --sort size --json", ".children[].path .children[].params .totals"),
    (f"tree {MODULE} --sort order", LABELS),
    ("tree data/digits.onnx --cost --json", ".flops"),
    (f"tree {ONNX} --cost {SIZES} --json", ".flops .activation_bytes"),
    (f"summary {MODULE} --json", ".tensors .totals"),
    (f"summary {MODULE} body.0 '*.running_*' --json", ".tensors[].path"),
    ("summary data/digits 'language_model.layers.1-2.mlp_norm' --json", ".tensors[].path"),
    (f"summary {MODULE} --filter 'buffer f32' --json", ".tensors[].path"),
    (f"summary {MODULE} --sort bytes --json", ".tensors[].bytes"),
    (f"summary {MODULE} --sort path --reverse --json", ".tensors[].path"),
    ("summary variants --json", ".tensors[].dtype"),
    ("summary variants --variant fp16 --json", ".tensors[].dtype"),
    ("summary gguf/split-00002-of-00003.gguf --json", ".totals.tensors"),
    ("summary gguf/split-00002-of-00003.gguf --alone --json", ".totals.tensors"),
    ("summary packed/awq4 --json", ".tensors[].path .tensors[].dtype .tensors[].shape"),
    ("summary packed/awq4 --stored --json", ".tensors[].path .tensors[].dtype .tensors[].shape"),
    (f"summary {MODULE} absent", None),
    ("summary cut.safetensors --json", ".tensors[].path"),
    (f"info {MODULE} --json", ".totals .dtypes"),
    ("info data/digits.gguf general.architecture --json", ".metadata"),
    (f"show {WEIGHT}[:2,...,:3]", LINES),
    (f"show {WEIGHT}[2,:3] --json", ".shape .dtype .values"),
    (f"show {WEIGHT}[-1,None,5:1:-2] --precision 6", LINES),
    (f"show {WEIGHT} --threshold 10 --edge-items 1", LINES),
    (f"show {WEIGHT}[0,:6] --line-width 30", LINES),
    (f"show {WEIGHT}[0,:2] --sci on", LINES),
    ("show before.safetensors tiny --sci off", LINES),
    ("show before.safetensors tiny --sci auto", LINES),
    (f"show {WEIGHT}[0,:2] --preset short", LINES),
    (f"show {WEIGHT}[0,:2] --preset default", LINES),
    ("show data/digits vision_tower.conv2.weight --preset full", r"\.\.\."),
    (f"show {WEIGHT} --brief", LINES),
    ("show data/digits absent", None),
    (f"export {WEIGHT}[:2,:2] -o out.npy", None),
    (f"export {WEIGHT}[0,:2] --output out.npy", None),
    ("export core/types.safetensors bf16[0,:4] -o -", None),
    ("stats after.safetensors --json", ".tensors"),
    ("stats after.safetensors a.weight[1:] --json", ".tensors[].count .tensors[].max_at"),
    ("stats after.safetensors --filter weight --json", ".tensors[].path"),
    ("stats after.safetensors --sort max --reverse --json", ".tensors[].path"),
    ("check before.safetensors --json", ".errors .checked"),
    ("check sick.safetensors --json", ".findings[].rule .findings[].path .findings[].index"),
    ("check flat.safetensors --json", ".findings[].rule .findings[].severity"),
    ("check flat.safetensors --strict", None),
    (f"diff {PAIR} --json", ".differs .removed[].path .added[].path .tensors .totals"),
    ("diff before.safetensors before.safetensors", None),
    (f"diff {PAIR} a --keys", None),
    (f"diff {PAIR} a --tolerance 0.5", None),
    (f"diff {PAIR} --rename old=new --json", ".removed[].path .added[].path .tensors[].path"),
    *(
        (f"diff {PAIR} --sort {order} --json", ".tensors[].path")
        for order in ("error", "cosine", "max", "changed", "path")
    ),
    (f"diff {PAIR} --reverse --json", ".tensors[].path"),
    ("diff data/digits data/digits.gguf --depth 1", r"\bq_proj|\blanguage_model"),
    (f"diff {PAIR} --all", r"tiny"),
    (f"graph {ONNX} {SIZES} --json", ".ops[].type .inputs .outputs .totals"),
    (f"graph {ONNX} --format lanes", r"Softmax|<=|digraph"),
    (f"graph {ONNX} --format dot", r"digraph"),
    (f"graph {ONNX} --format list {SIZES}", r"(?<=Conv\()x\{.*?\}"),
    ("graph onnx/dynamo.onnx --format list --fuse", r"Fused\[Add, Div, Add\]"),
    ("graph document.json --format list", r"\[(?:Forward|Backward)\]"),
    ("graph document.json --format list --no-backward", r"\[(?:Forward|Backward)\]"),
    (f"graph {ONNX} --plumbing", r"\bShape\b"),
    (f"graph {ONNX} --depth 0", r"Softmax"),
    ("graph data/digits.onnx --no-fold", r"layers\.[\d-]+"),
    (f"trace {ONNX} --max-count 3", r"Op:\w+\{\w+\}"),
    (f"trace {ONNX} /Transpose_output_0 --no-device", r"Op:\w+\{?"),
    (f"trace {ONNX} /Transpose_output_0 --indent-width 6", r"(?m)^.*?Op:"),
    (f"trace {ONNX} /stem/Conv_output_0 {SIZES} --json", ".nodes[].name .nodes[].shape"),
    (f"plan {ONNX} {SIZES} --place 'blocks.1=cuda:1' --json", ".chunks[].device .totals.flops"),
    (f"plan {ONNX} {SIZES} --place '*=cuda:0' --capacity cuda:0=100B", None),
    (f"plan {ONNX} {SIZES} --capacity cuda:0=1GiB --json", ".chunks[].device"),
    (f"plan {ONNX} --brief", r"Softmax"),
    ("dump after.safetensors --json", ".tenscope .tensors[].path .tensors[].values"),
    ("dump after.safetensors --inline 2", ".tensors[].values"),
    ("summary document.json --json", ".tensors .totals"),
    ("tree document.json --json", ".type .children[].type"),
    ("show document.json fc.weight --json", ".values"),
    ("graph document.json --json", ".ops[].type .ops[].module .inputs .outputs"),
    ("info nan-report.json fault --json", ".metadata"),
    ("show nan-report.json @fault:output --json", ".values"),
    ("check nan-report.json --json", ".errors"),
    ("ps --json", ".processes[].pid .processes[].step .processes[].models"),
    ("attach --json", ".type .params"),
    ("attach 4242", r"^\w+"),
    ("summary live:4242 --json", ".tensors .totals"),
    ("show live: fc.weight --json", ".values"),
    ("show live: fc.weight@grad --json", ".values"),
    ("show live: fc.weight@exp_avg --json", ".values"),
    ("show live: fc@output --json", ".values"),
    ("stats live: '*.weight@grad' --json", ".tensors"),
    ("dump live: --record", ".graph.ops[].type"),
    ("pause", r"step \d+"),
    ("step", r"step \d+"),
    ("step -n 2", r"step \d+"),
    ("step --count 3", r"step \d+"),
    ("resume", None),
    ("watch -n 2", r"loss \S+"),
    ("watch --count 1 --modules --json", ".modules"),
    ("watch --break-on-nan --json", ".scalars"),
]

# The flags that say how to open a source, with each command whose result they can change.
OPENINGS = [
    ("variants", "--variant fp16", "w"),
    ("gguf/split-00002-of-00003.gguf", "--alone", "blk.0.i2"),
    ("packed/awq4", "--stored", "layer.scales[0,:2]"),
]
OPENED = [
    ("{source} {flag} --json", ".totals.bytes .totals.params"),
    ("tree {source} {flag} --json", ".totals.bytes .totals.params"),
    ("info {source} {flag} --json", ".totals.bytes .totals.params"),
    ("show {source} {tensor} {flag} --json", ".dtype"),
    ("export {source} {tensor} {flag} -o -", None),
    ("stats {source} {flag} --json", ".tensors[].path"),
    ("check {source} {flag} --json", ".checked"),
    ("diff {source} {source} {flag} --json", ".tensors[].path"),
    ("dump {source} {flag}", ".tensors[].path .tensors[].dtype"),
]
LINES_AND_PROBES += [
    (line.format(source=source, flag=flag, tensor=tensor), probe)
    for source, flag, tensor in OPENINGS
    for line, probe in OPENED
]

# These change nothing in the line that has them: they name a default.
DEFAULTS = [
    "--sort order",
    "--sort error",
    "--sci auto",
    "--preset default",
    "--format lanes",
    "dump after.safetensors --json",
]

# Each kind of source, with one of its tensors. Every report's JSON keys are kept for each.
SOURCES = {
    "safetensors": ("data/digits", "language_model.norm.bias"),
    "numpy": ("core/types.npz", "f16"),
    "pytorch": (MODULE, "head.weight"),
    "gguf": ("data/digits.gguf", "language_model.norm.bias"),
    "onnx": ("onnx/control.onnx", None),
    "packed": ("packed/awq4", "layer.weight"),
    "damaged": ("cut.safetensors", None),
    "document": ("document.json", "fc.weight"),
    "report": ("nan-report.json", "@fault:output"),
    "live": ("live:", "fc.weight"),
}
REPORTS = [
    "tree {source} --tensors",
    "tree {source} --cost",
    "summary {source}",
    "info {source}",
    "show {source} {tensor}",
    "stats {source}",
    "check {source}",
    "diff {source} {source}",
    "diff {source} after.safetensors",
    "graph {source}",
    "trace {source}",
    "plan {source} --place '*=cuda:0' --capacity cuda:0=1GiB",
    "dump {source}",
]

# The explorer is opened on each, and the digit of each of its screens is kept.
EXPLORED = ["demo", PAIR, "attach"]

# The sections of `tenscope --keys` that hold on each screen, beside "Everywhere" and "On a live
# process". Where two have a key, the later one wins.
OUTLINE = ["Lists", "Lists that collapse"]
OPS = [*OUTLINE, "Graph, trace and plan"]
SCREENS = {
    "tree": [*OUTLINE, "Tree"],
    "summary": ["Lists", "Tables", "Summary"],
    "graph": [*OPS, "Graph"],
    "trace": OPS,
    "plan": [*OPS, "Plan"],
    "health": ["Lists", "Health"],
    "info": OUTLINE,
    "diff": [*OUTLINE, "Tables", "Diff"],
    "live": [*OUTLINE, "Live"],
    "text": ["A tensor", "Text and grid", "Text"],
    "grid": ["A tensor", "Text and grid", "Grid and heatmap"],
    "heatmap": ["A tensor", "Grid and heatmap", "Heatmap and histogram"],
    "histogram": ["A tensor", "Heatmap and histogram", "Histogram"],
}

# Every file and folder that matches has its tensor paths kept.
MODELS = [
    "data/digits*",
    "core/*.safetensors",
    "core/*.npz",
    "gguf/*.gguf",
    "onnx/*.onnx",
    "packed/*",
    "pytorch/*[!z]",
]

# What the viewer asks of the program with plain arrays, which `make test` can run.
ARRAY_LINES = [
    "ps",
    "stats live:",
    "show live: fc.weight",
    "show live: fc.weight[1,::2]",
    "show live: fc.weight@grad",
    "stats live: '*@grad'",
]
