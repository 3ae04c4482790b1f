#!/bin/sh
# deps.sh check GROUP...     name what is missing, and fail if anything is
# deps.sh install GROUP...   install what is missing, saying so first
# deps.sh python             print a Python that has pytest, pytest-xdist and NumPy
# deps.sh conda              print micromamba, mamba or conda, or fail
set -eu

# group, test, then the package for apt, dnf, pacman and apk
table() {
    cat <<'TABLE'
build       compiler                 build-essential    gcc                gcc            build-base
build       command:pkg-config       pkg-config         pkgconf            pkgconf        pkgconf
build       library:ncursesw         libncurses-dev     ncurses-devel      ncurses        ncurses-dev
build       library:libuv            libuv1-dev         libuv-devel        libuv          libuv-dev
build       library:libcjson         libcjson-dev       cjson-devel        cjson          cjson-dev
build       library:libzip           libzip-dev         libzip-devel       libzip         libzip-dev
build       library:libcurl          libcurl4-openssl-dev libcurl-devel    curl           curl-dev
build       library:expat            libexpat1-dev      expat-devel        expat          expat-dev
build       library:libzstd          libzstd-dev        libzstd-devel      zstd           zstd-dev
build       library:zlib             zlib1g-dev         zlib-devel         zlib           zlib-dev
test        library:cmocka           libcmocka-dev      libcmocka-devel    cmocka         cmocka-dev
test        command:tmux             tmux               tmux               tmux           tmux
test        command:openssl          openssl            openssl            openssl        openssl
test        python                   python3-pytest     python3-pytest     python-pytest  py3-pytest
test        python                   python3-pytest-xdist python3-pytest-xdist python-pytest-xdist py3-pytest-xdist
test        python                   python3-numpy      python3-numpy      python-numpy   py3-numpy
lint        command:clang-format     clang-format       clang-tools-extra  clang          clang-extra-tools
lint        command:clang-tidy       clang-tidy         clang-tools-extra  clang          clang-extra-tools
wheel       command:python3          python3            python3            python         python3
wheel       command:patchelf         patchelf           patchelf           patchelf       patchelf
deb         command:dpkg-shlibdeps   dpkg-dev           dpkg-dev           dpkg           dpkg-dev
bench       command:/usr/bin/time    time               time               time           time
venv        venv                     python3-venv       python3            python         python3
fuzz        command:clang            clang              clang              clang          clang
fuzz        fuzzer                   libclang-rt-dev    compiler-rt        compiler-rt    compiler-rt
musl        command:musl-gcc         musl-tools         musl-gcc           musl           musl-dev
musl        command:cmake            cmake              cmake              cmake          cmake
screenshots command:xvfb-run         xvfb               xorg-x11-server-Xvfb xorg-server-xvfb xvfb-run
screenshots command:xterm            xterm              xterm              xterm          xterm
screenshots command:import           imagemagick        ImageMagick        imagemagick    imagemagick
screenshots font                     fonts-dejavu-core  dejavu-sans-mono-fonts ttf-dejavu font-dejavu
TABLE
}

find_python() {
    for python in python3 /usr/bin/python3; do
        "$python" -c 'import pytest, xdist, numpy' 2>/dev/null && echo "$python" && return
    done
    return 1
}

# In a shell that has activated one, it is a function, and only the variable names the program.
find_conda() {
    for conda in micromamba mamba "${MAMBA_EXE:-}" conda "${CONDA_EXE:-}"; do
        [ -n "$conda" ] && command -v "$conda" && return
    done
    return 1
}

present() {
    case $1 in
    compiler) set -- ${CC:-cc} && command -v "$1" ;;
    command:*) command -v "${1#*:}" ;;
    library:*) ${PKG_CONFIG:-pkg-config} --exists "${1#*:}" ;;
    python) find_python ;;
    venv) python3 -c 'import ensurepip' ;;
    fuzzer) find "$(clang -print-resource-dir)/lib/" -name 'libclang_rt.fuzzer*' | grep . ;;
    font) fc-list | grep 'DejaVu Sans Mono' ;;
    esac >/dev/null 2>&1
}

action=$1
shift
[ "$action" != python ] || { find_python; exit; }
[ "$action" != conda ] || { find_conda; exit; }

column=3 install='apt-get install -y'
if ! command -v apt-get >/dev/null; then
    command -v dnf >/dev/null && column=4 install='dnf install -y'
    command -v pacman >/dev/null && column=5 install='pacman -S --needed --noconfirm'
    command -v apk >/dev/null && column=6 install='apk add'
fi
missing=$(table | awk -v groups=" $* " -v c=$column 'index(groups, " " $1 " ") { print $2, $c }' |
    while read -r test package; do present "$test" || printf ' %s' "$package"; done)
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo='sudo '
if [ "$action $*" = 'install build' ] && [ -n "$sudo" ] && find_conda >/dev/null; then
    "$(dirname "$0")/conda.sh" build/conda
    exec cp build/conda/toolchain.mk build/
fi
if [ "$action" = check ] || ! command -v "${install%% *}" >/dev/null; then
    echo "Missing:$missing" >&2
    echo "'make run' installs them, or run: $sudo$install$missing" >&2
    exit 1
fi
if [ -n "$sudo" ] && ! command -v sudo >/dev/null; then
    echo "Missing:$missing" >&2
    echo "Without root, put micromamba, mamba or conda on PATH, or run: pip install ." >&2
    exit 1
fi
echo "Installing what is missing: $sudo$install$missing"
[ $column != 3 ] || ${sudo}apt-get update -qq
${sudo}env DEBIAN_FRONTEND=noninteractive $install $missing
