.PHONY: run-live

run-live: environment
	@scripts/deps.sh install build
	@$(MAKE) --no-print-directory -s -j$(JOBS) all
	@scripts/run-live.sh $(BUILD)/tenscope $(PYTHON) data/train.py --forever
