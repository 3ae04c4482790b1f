.PHONY: test test-built test-sanitize test-threads coverage conformance environment equipped lint format

SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
ENVIRONMENT := build/environment
PYTHON ?= $(abspath $(ENVIRONMENT))/bin/python
C_FILES = $(sort $(shell find src ui tests -name '*.[ch]'))
# WORKERS=0 runs the tests in pytest's own process. More than 8 would gain little, and each
# holds a PyTorch in the conformance tests.
WORKERS ?= $(JOBS)
PYTEST = -m pytest -q -n $(WORKERS) --maxprocesses 8
SUITES = $(filter-out %/conformance/ %/cuda/ %/packages/ %/unit/,$(sort $(dir $(wildcard tests/*/test_*.py))))
export TENSCOPE = $(abspath $(BUILD))/tenscope

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(CORE)
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(shell $(PKG_CONFIG) --libs cmocka 2>/dev/null)

$(BUILD)/tests/unit/test_store: $(BUILD)/tests/unit/mock_store.o
$(BUILD)/tests/unit/test_packed: $(BUILD)/tests/unit/mock_store.o
$(addprefix $(BUILD)/tests/unit/test_remote_,store faults headers): \
  $(BUILD)/tests/unit/fake_host.o $(BUILD)/tests/unit/remote_rig.o
$(BUILD)/tests/unit/test_chunks: LIBS += $(shell $(PKG_CONFIG) --libs libzstd zlib)
-include $(addprefix $(BUILD)/tests/unit/,mock_store.d fake_host.d remote_rig.d)

test:
	@scripts/deps.sh install build test
	@$(MAKE) --no-print-directory -j$(JOBS) test-built

test-built: all $(UNITS)
	@set -e; for unit in $(UNITS); do $$unit; done
	$$(scripts/deps.sh python) $(PYTEST) $(SUITES) $(PYTEST_FLAGS)

test-sanitize:
	TENSCOPE_SANITIZED=1 $(MAKE) --no-print-directory test BUILD=build/asan CFLAGS='$(SANITIZERS)'

# Address randomisation is off because older runtimes fail to start under a wide one.
test-threads:
	TENSCOPE_SANITIZED=1 setarch -R $(MAKE) --no-print-directory test BUILD=build/tsan \
	  CFLAGS='-O1 -g -fsanitize=thread' LDFLAGS='-D_GNU_SOURCE tests/threads/close.c' \
	  PYTEST_FLAGS="-k 'numbers or random_keys or test_live'"

# The quota of the full-disk test would stop gcov from writing its counts.
coverage:
	$(MAKE) --no-print-directory test BUILD=build/coverage CFLAGS='-O1 -g --coverage' \
	  PYTEST_FLAGS="-k 'not a_full_disk'"
	@for folder in src ui; do gcov -n $$(find build/coverage/$$folder -name '*.gcno') 2>/dev/null | \
	  tail -n 1 | sed "s|^|$$folder: |"; done

# The real libraries and the linters. PYTHON= names an environment that has them already.
environment:
	@$(if $(filter file,$(origin PYTHON)),scripts/environment.sh $(ENVIRONMENT))

# The program and the environment, for the targets that use both.
equipped: environment
	@scripts/deps.sh install build test
	@$(MAKE) --no-print-directory -j$(JOBS) all

# Work stealing keeps neighbouring tests, and so the models that they share, on one worker.
conformance: equipped
	$(PYTHON) $(PYTEST) --dist worksteal tests/conformance $(PYTEST_FLAGS)

# clang-tidy takes files in batches, since starting it costs as much as checking a small one.
lint: environment
	@scripts/deps.sh install build test lint
	$(MAKE) --no-print-directory -s -j$(JOBS) BUILD=build/lint CFLAGS='-O2 -Werror' \
	  all $(UNITS:$(BUILD)/%=build/lint/%)
	clang-format --dry-run --Werror $(C_FILES)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | FLAGS=$$(echo -std=c11 $(ALL_CPPFLAGS) -DSONAME='""') \
	  xargs -P$(JOBS) -n 6 sh -c 'clang-tidy --quiet "$$@" -- $$FLAGS' sh
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

format: environment
	clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format .
