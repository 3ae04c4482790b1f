.PHONY: bench

# BENCH='stats graphs' runs some groups only. The models take 11 GB under build/bench.
bench: equipped
	@scripts/deps.sh install bench
	$(PYTHON) tests/bench/run.py $(BENCH)
