#!/bin/sh
# musl-libraries.sh FOLDER: build our libraries for musl there, from Debian's source packages.
# It needs no root. What has been built is kept.
set -eu
mkdir -p "$1/apt/lists/partial" "$1/sources"
prefix=$(cd "$1" && pwd)
export CC=musl-gcc CFLAGS=-O1 PKG_CONFIG_LIBDIR="$prefix/lib/pkgconfig"
export LDFLAGS="-Wl,-rpath,$prefix/lib"

# The machine's own sources are usually not enabled, so these have lists of their own.
apt() {
    apt-get -qq -o Dir::Etc::sourcelist="$prefix/apt/sources.list" -o Dir::Etc::sourceparts=- \
        -o Dir::State::lists="$prefix/apt/lists" -o Dir::Cache="$prefix/apt" "$@"
}

with_cmake() {
    folder=$1
    shift
    cmake -S "$folder" -B made -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_PREFIX_PATH="$prefix" -DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=OFF "$@"
    make -C made install
}

with_configure() {
    ./configure --prefix="$prefix" "$@"
    make
    make install
}

# What is left out needs the kernel's headers, which musl-gcc does not see.
make_openssl() {
    ./Configure --prefix="$prefix" --libdir=lib no-tests no-engine no-secure-memory no-legacy
    make build_libs
    make install_dev
}

# build PACKAGE COMMAND...
build() {
    package=$1
    shift
    [ ! -e "$prefix/sources/$package.built" ] || return 0
    echo "musl-gcc $package"
    if [ ! -e "$prefix/apt/sources.list" ]; then
        apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' \
            'Label: Debian' 'Component: main' | sort -u >"$prefix/apt/sources.list"
        apt update
    fi
    cd "$prefix/sources"
    rm -rf "$package"-*
    apt source "$package" >"$package.log" 2>&1
    cd "$package"-*/
    "$@" >>"../$package.log" 2>&1
    touch "../$package.built"
}

build cjson with_cmake . -DENABLE_CJSON_TEST=OFF -DENABLE_CUSTOM_COMPILER_FLAGS=OFF
build libuv1 with_cmake .
build cmocka with_cmake . -DWITH_EXAMPLES=OFF
build zlib with_configure
build libzstd make -C lib PREFIX="$prefix" ZSTD_LEGACY_SUPPORT=0 libzstd install-shared \
    install-includes install-pc
build ncurses with_configure --enable-widec --with-shared --without-normal --without-debug \
    --without-cxx --without-ada --without-progs --without-tests --without-manpages \
    --disable-db-install --enable-pc-files --with-pkg-config-libdir="$PKG_CONFIG_LIBDIR" \
    --with-terminfo-dirs=/lib/terminfo:/usr/share/terminfo
build libzip with_cmake . -DBUILD_TOOLS=OFF -DBUILD_REGRESS=OFF -DBUILD_EXAMPLES=OFF -DBUILD_DOC=OFF \
    -DENABLE_GNUTLS=OFF -DENABLE_OPENSSL=OFF -DENABLE_MBEDTLS=OFF -DENABLE_BZIP2=OFF -DENABLE_LZMA=OFF
build expat with_cmake expat -DEXPAT_BUILD_TOOLS=OFF -DEXPAT_BUILD_EXAMPLES=OFF \
    -DEXPAT_BUILD_TESTS=OFF -DEXPAT_BUILD_DOCS=OFF -DEXPAT_DTD=OFF
build openssl make_openssl
build curl with_cmake . -DHTTP_ONLY=ON -DOPENSSL_ROOT_DIR="$prefix" -DBUILD_CURL_EXE=OFF \
    -DCURL_USE_LIBSSH2=OFF -DCURL_USE_LIBPSL=OFF
