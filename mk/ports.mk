.PHONY: test-musl check-macos

# On macOS a library is loaded by its path, since Homebrew's folder is not searched.
ifeq ($(SYSTEM),Darwin)
soname = $(shell $(PKG_CONFIG) --variable=libdir $(1))/lib$(1:lib%=%).dylib
$(BUILD)/src/io/inflate.o: ALL_CPPFLAGS += -DZSTD_SONAME='"$(call soname,libzstd)"' \
  -DZLIB_SONAME='"$(shell $(PKG_CONFIG) --variable=libdir zlib)/libz.dylib"'
endif

MUSL = $(abspath build/musl/libraries)

# The tests that are left out load the ggml agent into programs of the host, which has another C library.
test-musl:
	@scripts/deps.sh install test musl
	@MAKEFLAGS=-j$(JOBS) scripts/musl-libraries.sh $(MUSL)
	$(MAKE) --no-print-directory -j$(JOBS) test-built BUILD=build/musl CC=musl-gcc \
	  PKG_CONFIG='env PKG_CONFIG_LIBDIR=$(MUSL)/lib/pkgconfig $(PKG_CONFIG)' \
	  LDFLAGS=-Wl,-rpath,$(MUSL)/lib \
	  PYTEST_FLAGS="-k 'not llama.cpp and not ggml' --ignore tests/live/test_run.py"

# ZIG='python3 -m ziglang' runs the one from PyPI.
ZIG ?= zig

check-macos: libraries
	@ZIG='$(ZIG)' MAKE='$(MAKE) --no-print-directory -s -j$(JOBS)' scripts/check-macos.sh
