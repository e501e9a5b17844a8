# Each target installs what it needs into a .venv folder, and Java if there is none.

PYTHON ?= python3
DIST ?= dist
PYTEST := -m pytest -n 2 --dist worksteal -q

# Tests and benchmarks start many processes, and each would compile every library again.
unexport PYTHONDONTWRITEBYTECODE

CONDA := $(shell command -v mamba || command -v conda || echo micromamba)
FROM_CONDA_FORGE := $(CONDA) create -y -q --override-channels -c conda-forge -p
# Spark 3.5 needs an older Python and Java than the rest.
JAVA17_HOME ?= $(firstword $(wildcard /usr/lib/jvm/java-17-openjdk*))
PYTEST35 := JAVA_HOME="$(JAVA17_HOME)" PATH="$(JAVA17_HOME)/bin:$$PATH" .venv-spark35/bin/python $(PYTEST)

ifeq ($(JAVA_HOME)$(shell command -v java),)
JAVA := .java/installed
export PATH := $(PATH):$(CURDIR)/.java/bin
endif

.PHONY: demo dist test test-slow test-system test-spark35 test-sail test-platforms lint bench example

demo: .venv/demo $(JAVA)
	.venv/bin/coec demo
	@echo "To put coec on your PATH: . .venv/bin/activate"

# For platforms that bring their own PySpark: a wheel without it, and an environment for --archives.
dist:
	rm -rf $(DIST)/source $(DIST)/env $(DIST)/coec_spark-*.whl && mkdir -p $(DIST)/source
	cp -RL coec_spark README.md $(DIST)/source
	sed '/^    "pyspark>=/d' pyproject.toml > $(DIST)/source/pyproject.toml
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir $(DIST) $(DIST)/source
	$(PYTHON) -m pip install --quiet --no-compile --target $(DIST)/env $(DIST)/coec_spark-*.whl
	tar -c -C $(DIST)/env . | gzip -1 > $(DIST)/coec-env.tar.gz
	rm -rf $(DIST)/source $(DIST)/env

test: .venv/test $(JAVA)
	.venv/bin/python $(PYTEST) -m "not system and not slow"

# The longer tests and the public logs. What is decided on the driver is left to test-sail.
test-slow: .venv/test $(JAVA)
	.venv/bin/python $(PYTEST) -m "slow and not on_sail"

# A cluster, Spark Connect, Hive, Redis, Chromium, SIGKILL and installs.
test-system: .venv/test $(JAVA)
	.venv/bin/python $(PYTEST) -m "system and not platform"

# Also Iceberg, Delta, S3 and HDFS, with jars from Maven. Most slow tests are left out.
test-spark35: .venv-spark35/test
	$(PYTEST35) -m "end_to_end and (compiled or not slow) and not (platform or on_sail)"

# Java is for the test that compares Sail's answers with Spark's. Sail keeps memory for each plan,
# 25 GB over all the tests, so they run in three parts.
ON_SAIL := COEC_TEST_ENGINE=sail .venv-sail/bin/python $(PYTEST) -m "end_to_end and not system"
MANY_UPDATES := tests/pipeline/test_hours.py tests/pipeline/test_replays.py
test-sail: .venv-sail/test $(JAVA)
	$(ON_SAIL) $(MANY_UPDATES)
	$(ON_SAIL) tests/pipeline $(addprefix --ignore=,$(MANY_UPDATES))
	$(ON_SAIL) --ignore=tests/pipeline
	COEC_TEST_ENGINE=sail .venv-sail/bin/python -m pytest -q tests/system/test_signals.py

# YARN, object stores, OpenSearch and the lowest versions. It needs Go, npm and micromamba.
test-platforms: .venv/test .venv-spark35/test $(JAVA)
	.venv/bin/python $(PYTEST) -m platform
	$(PYTEST35) -m "platform and end_to_end"

lint: .venv/test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/test .venv-sail/test $(JAVA)
	.venv-sail/bin/python -m benchmarks.quality --engine sail
	.venv-sail/bin/python -m benchmarks.marketplace --engine sail
	.venv-sail/bin/python -m benchmarks.lift --engine sail
	.venv-sail/bin/python -m benchmarks.days --engine sail
	.venv/bin/python -m benchmarks.speed --sail-python .venv-sail/bin/python
	.venv/bin/python -m benchmarks.speed --sail-python .venv-sail/bin/python --days 30 run_and_update streams

example: .venv/test $(JAVA)
	.venv/bin/python examples/ranker.py

.venv/demo: PACKAGES := -e .
.venv/test: PACKAGES := -e ".[test,lint,bench]"
.venv-spark35/test: PACKAGES := -e ".[test]" "pyspark==3.5.7"
.venv-spark35/test: override PYTHON := .python311/bin/python
.venv-spark35/test: .python311/installed
.venv-sail/test: PACKAGES := -e ".[test,sail]"

.venv/demo .venv/test .venv-spark35/test .venv-sail/test: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet uv
	UV_NATIVE_TLS=1 $(@D)/bin/uv pip install --quiet --python $(@D)/bin/python $(PACKAGES)
	touch $@

.python311/installed:
	$(FROM_CONDA_FORGE) "$(CURDIR)/.python311" python=3.11
	touch $@

.java/installed:
	@command -v $(CONDA) >/dev/null || { echo "Java is needed: install Java 25, or micromamba"; exit 1; }
	$(FROM_CONDA_FORGE) "$(CURDIR)/.java" openjdk=25
	touch $@
