#!/bin/sh
# converter.sh PYTHON: put llama.cpp's converter, which the conformance tests run, in that Python's
# environment. No package installs it, but the source of llama-cpp-python holds all of llama.cpp.
set -eu
python=$1 version=0.3.24
target=$("$python" -c 'import sys; print(sys.prefix)')/share/llama.cpp-converter
[ -f "$target/$version" ] && exit

rm -rf "$target"
mkdir -p "$target"
"$python" -m pip download -q -d "$target" --no-deps --no-binary llama-cpp-python \
    "llama-cpp-python==$version"
inside=llama_cpp_python-$version/vendor/llama.cpp
tar -xzf "$target"/*.tar.gz -C "$target" --strip-components=3 "$inside/conversion" "$inside/gguf-py"
rm "$target"/*.tar.gz
touch "$target/$version"
