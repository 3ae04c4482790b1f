.PHONY: run-live

run-live: equipped
	@scripts/run-live.sh $(BUILD)/tenscope $(PYTHON) data/train.py --forever
