.PHONY: fuzz fuzz-short fuzzer

# FUZZ='gguf onnx' runs some targets only. Their corpora, logs and findings are under build/fuzz.
FUZZ_SECONDS ?= 300
FUZZ_TARGETS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/*.c))
FUZZ_ENGINE := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/engine/*.c))
# gcc defines the macro by itself; with it, arenas let overruns be seen.
FUZZ_CFLAGS = $(SANITIZERS) -fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__

fuzz: fuzzer
	$$(scripts/deps.sh python) tests/fuzz/run.py build/fuzz --seconds $(FUZZ_SECONDS) $(FUZZ)

fuzz-short: fuzzer
	$$(scripts/deps.sh python) tests/fuzz/run.py build/fuzz $(FUZZ)

# Some seeds are what the program dumps.
fuzzer:
	@scripts/deps.sh install build test fuzz
	@$(MAKE) --no-print-directory -s -j$(JOBS) all
	@$(MAKE) --no-print-directory -s -j$(JOBS) BUILD=build/fuzz CC=clang CFLAGS='$(FUZZ_CFLAGS)' \
	  build/fuzz/fuzzer

$(BUILD)/fuzzer: $(FUZZ_ENGINE) $(FUZZ_TARGETS) $(CORE)
	$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

# Coverage of these would guide nothing, and they are where most of the time goes.
UNGUIDED := $(basename $(wildcard tests/fuzz/*.c tests/fuzz/engine/*.c)) \
  $(addprefix src/,base/arena base/map base/memory base/number base/text \
  base/unicode lines/line lines/outline lines/page lines/table)
$(UNGUIDED:%=build/fuzz/%.o): FILE_CFLAGS = -fno-sanitize=fuzzer-no-link
$(foreach part,analysis architecture lines model report tensor,build/fuzz/src/$(part)/%.o): \
  FILE_CFLAGS = -fno-sanitize-coverage=trace-cmp

build/fuzz/src/io/filters.o: FILE_CFLAGS = -DIGNORE_CHECKSUMS

# `make test` replays the inputs that once failed, with any compiler.
$(BUILD)/tests/unit/test_fuzz_regressions: $(FUZZ_TARGETS)

# One target writes archives, and one stands in for the network.
$(BUILD)/fuzzer $(BUILD)/tests/unit/test_fuzz_regressions: private LIBS += \
  $(shell $(PKG_CONFIG) --libs libzip) -Wl,--wrap=transfers_run,--wrap=retry_wait

-include $(FUZZ_TARGETS:.o=.d) $(FUZZ_ENGINE:.o=.d)
