# make          build build/tenscope; installs nothing
# make run      build, and open the sample; installs what is missing
# make test     unit, command and screen tests; installs what is missing
# docs/development.md lists the other targets.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' src/agent/pyproject.toml)
BUILD ?= build
PREFIX ?= /usr/local
PKG_CONFIG ?= pkg-config
OBJDUMP ?= objdump
CFLAGS ?= -O2 -g
JOBS := $(shell getconf _NPROCESSORS_ONLN)

# Without root, `make run` gets its tools from conda-forge, and leaves this file to name them.
TOOLCHAIN ?= build/toolchain.mk
-include $(TOOLCHAIN)

PACKAGES := ncursesw libuv libcjson
# These are not linked, but loaded when they are needed, most by the name that `soname` finds.
LOADED := libzip libcurl expat libzstd zlib
soname = $(shell $(OBJDUMP) -p "$$($(PKG_CONFIG) --variable=libdir $(1))/lib$(1:lib%=%).so" | \
  awk '$$1 == "SONAME" { print $$2 }')
ALL_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DVERSION='"$(VERSION)"' -Isrc -I. \
  $(PACKAGE_CFLAGS) $(CPPFLAGS)
# Contraction would fuse multiplies and adds, and decoded values would differ in their last bit.
ALL_CFLAGS = -std=c11 -Wall -Wextra -Wshadow -Wstrict-prototypes -ffp-contract=off -pthread $(CFLAGS)
PACKAGE_CFLAGS := $(filter -I%,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) $(LOADED) 2>/dev/null))
LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -lm -ldl

SOURCES := $(sort $(shell find src ui -name '*.c' ! -path 'src/agent/*'))
AGENT := $(sort $(shell find src/agent/tenscope -name '*.py'))
EMBEDDED := $(patsubst %,$(BUILD)/embedded/%.o,python_agent ggml_agent sample terminals)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(EMBEDDED)
CORE := $(filter-out $(BUILD)/ui/% $(BUILD)/src/cli/% $(BUILD)/src/main.o %/ggml_agent.o,$(OBJECTS))
UNITS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

.PHONY: all libraries run clean
.SECONDARY:
all: $(BUILD)/tenscope

$(BUILD)/tenscope: $(OBJECTS)
	@echo "$(CC) -o $@"
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/%.o: %.c | libraries
	@mkdir -p $(@D)
	@echo "$(CC) $<"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(FILE_CFLAGS) -MMD -MP -c -o $@ $<

# What the program carries: see src/io/embedded.h.
$(BUILD)/embedded/python_agent.o: $(AGENT)
$(BUILD)/embedded/sample.o: data/digits.onnx
$(BUILD)/embedded/terminals.o: $(BUILD)/terminfo/screen-256color $(BUILD)/terminfo/xterm-256color
$(EMBEDDED): $(BUILD)/embedded/%.o: scripts/embed.sh src/io/embedded.h | libraries
	@mkdir -p $(@D)
	@echo "$(CC) $(@:.o=.c)"
	@sh scripts/embed.sh embedded_$* $(filter-out scripts/% %.h,$^) >$(@:.o=.c)
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $(@:.o=.c)

# The stand-ins of ui/term/description.c. Without infocmp, the program carries none.
$(BUILD)/terminfo/%:
	@mkdir -p $(@D)
	@infocmp -x -0 -q -Q2 $* | tr -d '\n' >$@

# A wheel carries all but libcurl, under names that start with CARRIED.
$(BUILD)/src/io/libzip.o: ALL_CPPFLAGS += -DSONAME='"$(CARRIED)$(call soname,libzip)"'
$(BUILD)/src/io/remote/libcurl.o: ALL_CPPFLAGS += -DSONAME='"$(call soname,libcurl)"'
$(BUILD)/src/io/remote/expat.o: ALL_CPPFLAGS += -DSONAME='"$(CARRIED)$(call soname,expat)"'
$(BUILD)/src/io/inflate.o: ALL_CPPFLAGS += -DCARRIED='"$(CARRIED)"'

# The decoders are loops that vectorise, and the rest of these run once for each tensor.
$(foreach part,tensor model base,$(BUILD)/src/$(part)/%.o) $(BUILD)/src/io/json_scan.o: \
  FILE_CFLAGS = $(if $(filter -O2,$(CFLAGS)),-O3)

libraries:
	@CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' scripts/deps.sh check build

run:
	@test -f '$(TOOLCHAIN)' || scripts/deps.sh install build
	@$(MAKE) --no-print-directory -s -j$(JOBS) all
	$(BUILD)/tenscope demo

clean:
	rm -rf $(BUILD)

SYSTEM := $(shell uname -s)
include mk/*.mk
-include $(OBJECTS:.o=.d) $(UNITS:=.d)
