.PHONY: run-live test-cuda

run-live: equipped
	@scripts/run-live.sh $(BUILD)/tenscope $(PYTHON) data/train.py --forever

# It needs a GPU, nvcc, and PYTHON= naming an environment whose PyTorch was built for it.
test-cuda: equipped
	$(PYTHON) $(PYTEST) tests/cuda $(PYTEST_FLAGS)
