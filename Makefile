PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test plain lint tools image kafka accuracy bench wide placings simulate chaos soak fuzz schemas picture

demo: $(INSTALLED)-run
	$(BIN)/streamfuse demo

# The first demo queues the usual kernels for the compiler, and the second joins in until it is done.
test: $(INSTALLED)-dev
	$(BIN)/streamfuse demo > /dev/null
	STREAMFUSE_INTERPRET=0 $(BIN)/streamfuse demo > /dev/null
	$(BIN)/pytest -q -n 3 --dist loadgroup

# The other tests of consensus/ fuse long videos, which would take minutes each.
plain: $(INSTALLED)-dev
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q -n 3 -k 'not kernels_are_compiled' tests/fusion tests/tracking tests/wire \
		tests/consensus/test_first_frames.py tests/consensus/test_focus.py

lint: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# What the tests of deploy/ need and Debian lacks. Takes micromamba and npm.
tools: build/tools build/npm

image: $(INSTALLED)-dev
	$(BIN)/pytest -q tests/deploy/built_image.py

kafka:
	$(PYTHON) -m tests.kafka.broker

accuracy: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.pairs
	$(BIN)/python -m benchmarks.slow
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m benchmarks.still
	$(BIN)/python -m benchmarks.floor
	$(BIN)/python -m benchmarks.shapes
	$(BIN)/python -m benchmarks.masks

bench: $(INSTALLED)-tracking build/quix
	$(BIN)/python -m benchmarks.speed

wide: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks.speed shapes features inputs data crowds files full --rounds 1

placings: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks.placings

simulate: $(INSTALLED)-dev
	$(BIN)/python -m tests.service.simulation 0 10000

chaos: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks.chaos

soak: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks.memory

fuzz: $(INSTALLED)-dev
	$(BIN)/pip install -q -c constraints.txt atheris
	mkdir -p build/fuzz
	$(BIN)/python -m tests.wire.fuzz build/fuzz schemas/examples \
		-max_total_time=120 -timeout=10 -artifact_prefix=build/

schemas: $(INSTALLED)-dev
	$(BIN)/python -m schemas.generate

picture: $(INSTALLED)-dev
	$(BIN)/python docs/draw_demo.py docs/demo.webp

build/tools:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge kubernetes-helm=4.2 kubernetes-server=1.34 \
		etcd=3.4 docker-compose=5.5 || (rm -rf $@; false)

build/npm:
	npm install --silent --ignore-scripts --prefix $@ dockerfile-utils@0.16.3 || (rm -rf $@; false)

# It pins other versions than the tests use.
build/quix:
	$(PYTHON) -m venv $@
	$@/bin/pip install -q quixstreams==3.28.1 msgpack || (rm -r $@; false)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(INSTALLED)-run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(INSTALLED)-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

$(INSTALLED)-tracking: $(INSTALLED)-dev
	$(BIN)/pip install -q -c constraints.txt -e '.[tracking]'
	touch $@
