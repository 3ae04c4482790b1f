.PHONY: wheel deb test-packages

# It needs each library that the program loads, which tells the packages what those are.
$(BUILD)/loaded.so: Makefile | libraries
	@mkdir -p $(@D)
	@$(CC) -shared -x c /dev/null -Wl,--no-as-needed $(LDFLAGS) -o $@ \
	  $(shell $(PKG_CONFIG) --libs $(LOADED) 2>/dev/null)

wheel:
	@scripts/deps.sh conda >/dev/null || scripts/deps.sh install build wheel
	@python3 -B scripts/backend.py

deb:
	@scripts/deps.sh install build deb
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory -s -j$(JOBS) install $(BUILD)/loaded.so DESTDIR=$(BUILD)/deb PREFIX=/usr
	@scripts/deb.sh $(BUILD) $(VERSION)

test-packages: wheel deb
	@scripts/deps.sh install build test venv
	$$(scripts/deps.sh python) -m pytest -q tests/packages $(PYTEST_FLAGS)
