#!/bin/sh
# conda.sh DIR: put a compiler for glibc 2.28 and the libraries into DIR, from conda-forge and
# without root. DIR/toolchain.mk then makes the Makefile use them.
set -eu
scripts=$(dirname "$0")
[ ! -f "$1/toolchain.mk" ] || exit 0
rm -rf "$1"
mkdir -p "$1" && prefix=$(cd "$1" && pwd -P) && rmdir "$1"

echo "Installing a compiler and the libraries from conda-forge into $1"
"$("$scripts/deps.sh" conda)" create -y -p "$prefix" --override-channels -c conda-forge \
    gcc binutils "sysroot_linux-$(uname -m | sed 's/x86_64/64/')=2.28" make pkg-config patchelf \
    ncurses libuv libzip curl expat zstd zlib cmocka
# Its gcc would write this folder into all that it links, the ggml agent included.
sed -i 's|-rpath [^ }]*||g' "$prefix"/lib/gcc/*/*/specs
"$scripts/cjson.sh" "$prefix"

cat >"$prefix/toolchain.mk" <<SETTINGS
export PATH := $prefix/bin:\$(PATH)
CC := $prefix/bin/gcc
OBJDUMP := $prefix/bin/objdump
PKG_CONFIG := env PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig $prefix/bin/pkg-config.bin
override LDFLAGS += -Wl,-rpath,$prefix/lib
SETTINGS
