# Every target installs what it needs first; scripts/ holds how.

TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
CARGO := scripts/with-rust cargo
CARGO_WITH_LINTERS := scripts/with-rust --linters cargo
# With the tests, so that it shares their dependencies, which have more features.
BUILD_DEBUG := $(CARGO) build --workspace --all-targets --locked
PYTEST := scripts/with-minio scripts/with-emulators scripts/with-s3-tools scripts/with-prometheus \
	scripts/with-helm scripts/with-chromium scripts/with-python pytest
# Each worker starts its own servers, and takes one test at a time. PYTEST_ARGS='-n 0' runs without workers.
PYTEST_WORKERS := --numprocesses auto --maxprocesses 4 --maxschedchunk 1
CHAOS := scripts/with-minio scripts/with-chaos-tools
# $(1) is the profile's folder, and $(2) the folder of the data and results.
bench_run = scripts/with-minio scripts/with-etcd scripts/with-s3-tools \
	"$(TARGET_DIR)/$(1)/varve-bench" run --varve "$(TARGET_DIR)/$(1)/varve" \
	--work-dir "$(TARGET_DIR)/$(2)" --out "$(TARGET_DIR)/$(2)/results.json"
BENCH := $(call bench_run,release,bench)
BENCH_SMOKE := $(call bench_run,debug,bench-smoke) --scale 0.001 --duration 100ms --settle 0s --runs 1
IMAGE ?= varve:0.1.0
SHELL_SCRIPTS := .ci/run deploy/k8s/create-secrets $(wildcard scripts/*)

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help run build test test-rust test-compat test-chaos test-spark test-memory chaos chaos-bugs chaos-failover lint fmt
.PHONY: bench test-bench test-long dist image manifests test-k8s screenshots record-release

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

run: build ## Build, then start a single-process server (flags: ARGS='--listen 127.0.0.1:9000')
	@exec "$(TARGET_DIR)/release/varve" serve $(ARGS)

build: ## Build the release binary
	$(CARGO) build --release --workspace --locked --bin varve

dist: build ## Write an archive of the release binary, its libraries and the manual, for Linux
	scripts/dist-archive "$(TARGET_DIR)/release/varve" "$(TARGET_DIR)"

record-release: ## Record this version's stored data and interfaces, which every later one is tested against
	$(BUILD_DEBUG)
	export VARVE_BIN="$(TARGET_DIR)/debug/varve" PYTHONPATH=compat-tests && \
		scripts/with-python python -m harness.release "compat-tests/releases/$$("$$VARVE_BIN" --version | cut -d ' ' -f 2)"

image: build ## Write the release binary's container image to a file, with no Docker (flags: IMAGE=name:tag)
	scripts/image-archive "$(TARGET_DIR)/release/varve" "$(IMAGE)" "$(TARGET_DIR)/varve-image.tar"

manifests: ## Regenerate deploy/k8s from the chart
	manifests=$$(scripts/with-helm scripts/render-manifests) && printf '%s\n' "$$manifests" >deploy/k8s/varve.yaml

test: test-rust test-compat test-bench test-chaos ## Run the Rust and end-to-end tests, a tiny benchmark and a short chaos run

test-rust: ## Run the Rust tests
	scripts/with-minio scripts/with-emulators $(CARGO) test --workspace --locked

test-compat: ## Run real clients against the debug binary (flags: PYTEST_ARGS='-k multipart')
	$(BUILD_DEBUG)
	VARVE_BIN="$(TARGET_DIR)/debug/varve" $(PYTEST) $(PYTEST_WORKERS) -m 'not long and not memory and not screenshots' $(PYTEST_ARGS)

test-long: ## Run the fuzzer, changes of members, recovery, and the rest of the API's tests on a cluster
	$(BUILD_DEBUG)
	VARVE_BIN="$(TARGET_DIR)/debug/varve" $(PYTEST) $(PYTEST_WORKERS) -m 'long and not memory' $(PYTEST_ARGS)

test-chaos: ## Run every fault once, in about two minutes (needs root; flags: CHAOS_ARGS='--seed 1')
	$(BUILD_DEBUG)
	$(CHAOS) "$(TARGET_DIR)/debug/varve-chaos" run --varve "$(TARGET_DIR)/debug/varve" $(CHAOS_ARGS)

chaos: ## Run every fault with every workload for 45 minutes (needs root)
	$(CARGO) build --release --workspace --locked
	$(CHAOS) "$(TARGET_DIR)/release/varve-chaos" soak --varve "$(TARGET_DIR)/release/varve" $(CHAOS_ARGS)

chaos-bugs: ## Check that the chaos tests catch each planted bug (needs root)
	$(BUILD_DEBUG) --features varve-raft-store/planted-bugs
	mv "$(TARGET_DIR)/debug/varve" "$(TARGET_DIR)/debug/varve-with-planted-bugs"
	$(CHAOS) "$(TARGET_DIR)/debug/varve-chaos" bugs --varve "$(TARGET_DIR)/debug/varve-with-planted-bugs" $(CHAOS_ARGS)

chaos-failover: ## Measure the pauses of failover, restarts and a lost quorum (needs root)
	$(CARGO) build --release --workspace --locked
	$(CHAOS) "$(TARGET_DIR)/release/varve-chaos" failover --varve "$(TARGET_DIR)/release/varve" $(CHAOS_ARGS)

bench: ## Measure every setup; or one, given BENCH_ARGS='--setup cluster --only link' or PEER=http://HOST:PORT
	$(CARGO) build --release --workspace --locked
ifeq ($(PEER)$(BENCH_ARGS),)
	$(BENCH) --setup serve --blockstore directory --skip s3,cold,gc
	$(BENCH) --setup serve --blockstore directory --only gc --runs 1
	$(BENCH) --setup serve --blockstore minio --only s3
	$(BENCH) --setup cluster --blockstore minio --skip growth,gc
else
	$(BENCH) $(if $(PEER),--peer "$(PEER)") $(BENCH_ARGS)
endif

test-bench: ## Run every benchmark at a tiny scale against the debug binary, checking answers and not speed
	$(BUILD_DEBUG)
	rm -rf "$(TARGET_DIR)/bench-smoke"
	$(BENCH_SMOKE) --setup cluster --blockstore minio --skip gc
	$(BENCH_SMOKE) --setup serve --blockstore directory --only import,large,gc
	rm -r "$(TARGET_DIR)/bench-smoke"

test-spark: ## Run Spark, Delta Lake, the Java SDK and MLflow against the debug binary (flags: PYTEST_ARGS='-k s3a')
	$(BUILD_DEBUG)
	VARVE_BIN="$(TARGET_DIR)/debug/varve" scripts/with-minio scripts/with-spark pytest compat-tests/spark $(PYTEST_ARGS)

test-k8s: build ## Install, upgrade, break and scale the chart on a throwaway Kubernetes (needs root; flags: PYTEST_ARGS='-k restore')
	VARVE_BIN="$(TARGET_DIR)/release/varve" scripts/with-deploy-tools scripts/with-helm scripts/with-minio scripts/with-python \
		scripts/with-cluster pytest compat-tests/k8s --timeout 1200 $(PYTEST_ARGS)

test-memory: build ## Measure a gateway's memory over large transfers and imports (needs 25 GiB of temporary disk)
	VARVE_BIN="$(TARGET_DIR)/release/varve" $(PYTEST) -m memory --capture=no $(PYTEST_ARGS)

screenshots: ## Picture every page of the web UI, light, dark and narrow, in the target directory
	$(BUILD_DEBUG)
	rm -rf "$(TARGET_DIR)/screenshots"
	VARVE_BIN="$(TARGET_DIR)/debug/varve" VARVE_TEST_SCREENSHOTS="$(TARGET_DIR)/screenshots" $(PYTEST) -m screenshots

lint: ## Check formatting, lints and types
	$(CARGO_WITH_LINTERS) fmt --all --check
	$(CARGO_WITH_LINTERS) clippy --workspace --all-targets --locked -- -D warnings
	$(CARGO_WITH_LINTERS) clippy --workspace --all-targets --all-features --locked -- -D warnings
	scripts/with-python ruff format --check compat-tests examples
	scripts/with-python ruff check compat-tests examples
	scripts/with-python mypy
	scripts/with-typescript tsc --project ui/assets
	for folder in lua/modules examples/hooks; do \
		scripts/with-lua-checker lua-language-server --check "$$folder" --configpath "$(CURDIR)/.luarc.json" \
			--checklevel Hint --logpath "$(TARGET_DIR)/lua-check" || exit; \
	done
	scripts/with-shellcheck shellcheck --external-sources $(SHELL_SCRIPTS)

fmt: ## Format the Rust and Python code
	$(CARGO_WITH_LINTERS) fmt --all
	scripts/with-python ruff check --select I --fix compat-tests examples
	scripts/with-python ruff format compat-tests examples
