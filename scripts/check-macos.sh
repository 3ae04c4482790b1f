#!/bin/sh
# Compile and link the program for macOS on Linux, with zig's copy of Apple's C library.
# Our libraries lend their headers and the names that they export, so the result cannot be run.
set -eu
top=build/macos
mkdir -p $top/include

# Only these: all of /usr/include would supply what macOS lacks.
for header in cjson curl curses.h expat.h expat_external.h ncurses_dll.h term.h unctrl.h uv uv.h \
    zconf.h zip.h zipconf.h zlib.h zstd.h zstd_errors.h; do
    ln -sfn "$(ls -d /usr/include/$header /usr/include/*-linux-*/$header 2>/dev/null | head -n 1)" \
        $top/include/$header
done

for library in ncursesw.so.6 tinfo.so.6 uv.so.1 cjson.so.1; do
    nm -D --defined-only "$(cc -print-file-name=lib$library)"
done | awk '$2 ~ /[BDRT]/ { sub(/@.*/, "", $3); print "char " $3 ";" }' | sort -u >$top/names.c

for processor in ${PROCESSORS:-aarch64 x86_64}; do
    compiler="$ZIG cc -target $processor-macos"
    $compiler -shared -o $top/$processor.dylib $top/names.c
    $MAKE SYSTEM=Darwin BUILD=$top/$processor CC="$compiler" PACKAGE_CFLAGS="-isystem $top/include" \
        CFLAGS='-O0 -g0 -Werror -fno-sanitize=undefined' LIBS=$top/$processor.dylib >/dev/null
    echo "$top/$processor/tenscope is linked"
done
