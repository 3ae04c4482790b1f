# make          build build/tenscope; installs nothing
# make run      build, and open the sample; installs what is missing
# make test     unit, command and screen tests; installs what is missing
# docs/development.md lists the other targets.

VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
JOBS := $(shell getconf _NPROCESSORS_ONLN)

PACKAGES := ncursesw libuv libcjson
# These are not linked, but loaded when they are needed, most by the name that `soname` finds.
LOADED := libzip libcurl expat libzstd zlib
soname = $(shell objdump -p "$$($(PKG_CONFIG) --variable=libdir $(1))/lib$(1:lib%=%).so" | \
  awk '$$1 == "SONAME" { print $$2 }')
ALL_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DVERSION='"$(VERSION)"' -Isrc -I. \
  $(PACKAGE_CFLAGS) $(CPPFLAGS)
# Contraction would fuse multiplies and adds, and decoded values would differ in their last bit.
ALL_CFLAGS = -std=c11 -Wall -Wextra -Wshadow -Wstrict-prototypes -ffp-contract=off -pthread $(CFLAGS)
PACKAGE_CFLAGS := $(filter -I%,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) $(LOADED) 2>/dev/null))
LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -lm -ldl

SOURCES := $(sort $(shell find src ui -name '*.c' ! -path 'src/agent/*'))
AGENT := $(sort $(shell find src/agent/tenscope -name '*.py'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/agent.o
CORE := $(filter-out $(BUILD)/ui/% $(BUILD)/src/cli/% $(BUILD)/src/main.o,$(OBJECTS))
UNITS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

.PHONY: all libraries run clean
.SECONDARY:
all: $(BUILD)/tenscope

$(BUILD)/tenscope: $(OBJECTS) $(BUILD)/ggml-agent-bytes.o
	@echo "$(CC) -o $@"
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/%.o: %.c | libraries
	@mkdir -p $(@D)
	@echo "$(CC) $<"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(FILE_CFLAGS) -MMD -MP -c -o $@ $<

# The program carries the Python agent, for --record.
$(BUILD)/agent.o: $(AGENT) scripts/embed.sh src/source/record/agent.h
	@mkdir -p $(@D)
	@echo "$(CC) src/agent"
	@sh scripts/embed.sh $(AGENT) >$(BUILD)/agent.c
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $(BUILD)/agent.c

# And the ggml agent, for `tenscope run`.
$(BUILD)/ggml-agent-bytes.o: $(BUILD)/ggml-agent.so scripts/embed-bytes.sh
	@sh scripts/embed-bytes.sh ggml_agent $< >$(@:.o=.c)
	@$(CC) $(ALL_CFLAGS) -c -o $@ $(@:.o=.c)

$(BUILD)/src/io/libzip.o: ALL_CPPFLAGS += -DSONAME='"$(call soname,libzip)"'
$(BUILD)/src/io/remote/libcurl.o: ALL_CPPFLAGS += -DSONAME='"$(call soname,libcurl)"'
$(BUILD)/src/io/remote/expat.o: ALL_CPPFLAGS += -DSONAME='"$(call soname,expat)"'

# The decoders are loops that vectorise, and the rest of these run once for each tensor.
$(foreach part,tensor model base,$(BUILD)/src/$(part)/%.o) $(BUILD)/src/io/json_scan.o: \
  FILE_CFLAGS = $(if $(filter -O2,$(CFLAGS)),-O3)

libraries:
	@CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' scripts/deps.sh check build

run:
	@scripts/deps.sh install build
	@$(MAKE) --no-print-directory -s -j$(JOBS) all
	$(BUILD)/tenscope demo

clean:
	rm -rf $(BUILD)

include mk/*.mk
-include $(OBJECTS:.o=.d) $(UNITS:=.d)
