# The everyday commands. Each installs what it needs and the machine lacks; CMake does the building.

PREFIX ?= /usr/local
FUZZ_SECONDS ?= 300
PYTHON := .tools/python/bin/python

.PHONY: all serve test lint bench testbed gpu-check cluster example example-kv soak install package arm64 clean
.NOTPARALLEL:

all:
	@scripts/install-packages build
	@test -f build/build.ninja || cmake -S . -B build -G Ninja --log-level=WARNING
	@ninja -C build stoker libstoker

serve: all
	@exec build/stoker serve data $(ARGS)

test:
	@scripts/install-packages build python venv lint test fuzz package
	@python3 scripts/check.py $(ARGS)

lint:
	@scripts/install-packages build python venv lint
	@python3 scripts/check.py lint

bench: all
	@scripts/install-packages python bench
	@python3 scripts/bench.py $(ARGS)

testbed: all
	@scripts/install-packages test
	@scripts/install-tools python garage statistics
	@PYTHONPATH=scripts:.tools/statistics exec $(PYTHON) -m testbed $(ARGS)

gpu-check:
	@python3 scripts/gpu_check.py $(ARGS)

cluster: all
	@scripts/install-packages python
	@scripts/install-tools garage
	@exec python3 scripts/run_cluster.py $(ARGS)

example: all
	@scripts/install-tools python model
	@$(PYTHON) examples/survive_a_crash.py --model .tools/resnet-50 $(ARGS)

example-kv: all
	@scripts/install-tools python gpt2
	@$(PYTHON) examples/kv_offload.py --model .tools/gpt2 $(ARGS)

soak: all
	@scripts/install-packages lint test fuzz package soak
	@scripts/install-tools python model clients garage valkey gpt2 smollm2 lmcache wheel
	@$(PYTHON) -m pytest -m soak --timeout 0 $(ARGS)
	@STOKER_SOAK_STEPS=50000 python3 scripts/check.py lint unit races
	@STOKER_SOAK_SEEDS=20 build-sanitize/tests/store_crash_test
	@STOKER_SOAK_SEEDS=200 build-sanitize/tests/tier_model_test
	@STOKER_SOAK_FP32=1 build-sanitize/tests/codec_tensor_test
	@$(PYTHON) scripts/remove_syncs.py
	@$(PYTHON) scripts/fuzz.py --seconds $(FUZZ_SECONDS)

install: all
	cmake --install build --prefix $(PREFIX)

package: all
	@scripts/install-packages python package
	@python3 packaging/make_deb.py build dist
	@scripts/install-tools wheel
	@.tools/wheel/bin/python packaging/make_wheel.py build dist

arm64:
	@scripts/build-arm64

# Keeps data/, and the downloads in .tools/.
clean:
	rm -rf build build-sanitize build-tsan build-fuzz build-gpu build-arm64 dist \
		.mypy_cache .pytest_cache .ruff_cache
