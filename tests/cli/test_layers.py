"""The layers of docs/architecture.md, checked against the includes and calls."""

import re

from helpers import ROOT

LAYERS = [
    "base",
    "io",
    "tensor",
    "model",
    "architecture lines run",
    "formats live",
    "source",
    "analysis",
    "report save",
    "cli ui",
]
HEIGHT = {folder: height for height, layer in enumerate(LAYERS) for folder in layer.split()}
GGML_AGENT = ROOT / "src/agent/ggml"  # a library of its own, which runs in other programs

# Who may name files to the system, besides the local store.
FILE_CALLS = (
    "open openat creat fopen freopen stat lstat fstat fstatat statx access faccessat opendir "
    r"scandir glob nftw readlink realpath mmap uv_fs_\w+"
)
TOUCH_FILES = {
    "src/io/local.c",
    "src/io/disk_cache.c",  # writes
    "src/base/platform.c",
    "src/base/platform_linux.c",
    "src/cli/export.c",  # writes
    "src/cli/launch/agents.c",  # writes
    "src/cli/launch/program.c",  # what is to be executed
    "src/live/link.c",  # the folder of sockets
    "src/live/processes.c",
    "src/save/history.c",  # writes
    "src/save/place.c",  # writes
    "src/source/record/cache.c",
    "ui/prompt.c",  # completes a path to write to
    "ui/term/terminal.c",  # /dev/tty
}
PLATFORM_FILES = {f"src/base/platform{system}.c" for system in ("", "_darwin", "_linux")}
PLATFORM_WORDS = (
    r"__linux__ __APPLE__ __GLIBC__ sysconf dlopen mkstemp madvise mallopt SOCK_NONBLOCK "
    r"SOCK_CLOEXEC SO_PEERCRED uv_exepath uv_hrtime uv_available_parallelism uv_get_\w+_memory"
)
# What musl or macOS lacks, or gives another meaning. `make check-macos` finds the rest.
UNPORTABLE = (
    r"strchrnul memrchr mempcpy rawmemchr qsort_r explicit_bzero reallocarray strdupa strverscmp "
    r"strerror_r get_current_dir_name canonicalize_file_name secure_getenv execvpe pipe2 dup3 "
    r"accept4 ppoll fdatasync posix_fadvise posix_fallocate sigtimedwait memfd_create exp10 sincos "
    r"pthread_create sem_init pthread_barrier_init pthread_\w+_np O_PATH O_TMPFILE "
    r"FNM_EXTMATCH REG_STARTEND TAILQ_\w+ long\sdouble"
)


def sources():
    """Each C file: its path from the root, and its text."""
    paths = [path for top in ("src", "ui") for path in ROOT.glob(f"{top}/**/*.[ch]")]
    assert len(paths) > 100
    paths = [path for path in paths if not path.is_relative_to(GGML_AGENT)]
    return [(path.relative_to(ROOT).as_posix(), path.read_text()) for path in paths]


def code_of(text):
    """Without comments, strings and characters."""
    return re.sub(r"""/\*.*?\*/|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'""", " ", text, flags=re.S)


def any_of(words):
    return rf"(?<![\w.>])({'|'.join(words.split())})\b"


def test_a_folder_includes_only_those_below_it():
    for path, text in sources():
        own = path.removeprefix("src/").split("/")[0]
        if own == "main.c":
            continue
        for other in re.findall(r'#include "(\w+)/', text):
            assert other == own or HEIGHT[other] < HEIGHT[own], (path, other)
        assert own == "ui" or "curses.h" not in text, path


def test_analyses_of_tensors_leave_names_to_architecture():
    names = re.compile(r'"[\w.]*(weight|bias|norm|emb|mask|attn|running_|layers)[\w.]*"')
    folders = [ROOT / "src/analysis" / name for name in ("diff", "health", "plan", "values")]
    paths = [path for folder in folders for path in folder.glob("*.[ch]")]
    assert len(paths) > 20
    for path in paths:
        code = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
        assert not names.search(code), path


def test_files_are_read_only_through_a_store():
    call = re.compile(any_of(FILE_CALLS) + r"\(")
    assert {path for path, text in sources() if call.search(code_of(text))} == TOUCH_FILES


def test_loaders_use_the_store_that_they_are_given():
    users = {path for path, text in sources() if '"io/local.h"' in text}
    assert not {path for path in users if path.startswith(("src/formats/", "src/model/"))}
    assert {path for path in users if path.startswith("src/source/")} == {"src/source/source.c"}


def test_the_calls_of_a_platform_are_in_one_place():
    words = re.compile(any_of(PLATFORM_WORDS) + r"|st_mtim")
    users = {path for path, text in sources() if words.search(code_of(text))}
    assert users == PLATFORM_FILES


def test_only_a_platforms_file_has_what_others_lack():
    for path, text in sources():
        if path != "src/base/platform_linux.c":
            assert not re.findall(any_of(UNPORTABLE), code_of(text)), path
            assert not re.findall(r'"/(?:proc|sys)/', text), path


def test_only_the_table_of_formats_knows_them():
    table = (ROOT / "src/formats/formats.c").read_text()
    extensions = set(re.findall(r'"(\.\w+)"', table))
    assert {".safetensors", ".gguf", ".distcp"} <= extensions
    for path, text in sources():
        is_shared = path.startswith("src/source/") or re.fullmatch(r"src/formats/[\w.]+", path)
        if not is_shared or path == "src/formats/formats.c":
            continue
        # Packed weights are paired after any format has been read.
        assert set(re.findall(r'#include "formats/(\w+)/', text)) <= {"packed"}, path
        assert not extensions & set(re.findall(r'"(\.\w+)"', text)), path
