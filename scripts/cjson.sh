#!/bin/sh
# cjson.sh PREFIX: add cJSON, which conda-forge lacks, to the toolchain of conda.sh. It is the
# system's, else the distribution's package, else the release that CJSON_URL names.
set -eu
prefix=$1 work=$1/cjson
version=1.7.18
url=${CJSON_URL:-https://github.com/DaveGamble/cJSON/archive/refs/tags/v$version.tar.gz}
sha256=3aa806844a03442c00769b83e99970be70fbef03735ff898f4811dd03b9f5ee5
mkdir -p "$work" "$prefix/include/cjson" && cd "$work"

# From Debian's layout under $1, unless it needs a newer glibc than the toolchain has.
copy_from() {
    set -- "$1/usr" "$1"/usr/lib/"$(uname -m)"-linux-gnu/libcjson.so.1
    [ -f "$1/include/cjson/cJSON.h" ] && [ -f "$2" ] &&
        ! "$prefix/bin/objdump" -p "$2" | grep -Eq 'GLIBC_(ABI|2\.(29|[3-9][0-9]))' &&
        cp "$1/share/doc/libcjson1/copyright" LICENSE && cp "$1/include/cjson/cJSON.h" "$2" .
}

from_package() {
    apt-get download -qq libcjson1 libcjson-dev 2>/dev/null &&
        for package in *.deb; do dpkg -x "$package" root; done && copy_from root
}

from_release() {
    "$prefix/bin/curl" -fsSL -o release.tar.gz "$url" || {
        echo "Cannot download cJSON $version; set CJSON_URL to a copy of $url" >&2
        exit 1
    }
    echo "$sha256  release.tar.gz" | sha256sum --quiet -c
    tar -xzf release.tar.gz --strip-components 1
    "$prefix/bin/gcc" -O2 -fPIC -shared -Wl,-soname,libcjson.so.1 -o libcjson.so.1 cJSON.c -lm
}

if [ -n "${CJSON_URL:-}" ]; then
    from_release
else
    copy_from '' || from_package || from_release
fi
cp cJSON.h "$prefix/include/cjson/"
cp libcjson.so.1 "$prefix/lib/"
ln -sf libcjson.so.1 "$prefix/lib/libcjson.so"
cat >"$prefix/lib/pkgconfig/libcjson.pc" <<PACKAGE
Name: libcjson
Description: cJSON
Version: 1.7
Libs: -L$prefix/lib -lcjson
Cflags: -I$prefix/include
PACKAGE
