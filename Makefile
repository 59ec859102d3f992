# Every target installs what it needs first; scripts/ holds how.

TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
CARGO := scripts/with-rust cargo
CARGO_WITH_LINTERS := scripts/with-rust --linters cargo
PYTEST := scripts/with-minio scripts/with-python pytest
SHELL_SCRIPTS := .ci/run $(wildcard scripts/*)

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help run build test test-rust test-compat test-memory lint fmt

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

run: build ## Build, then start a single-process server (flags: ARGS='--listen 127.0.0.1:9000')
	@exec "$(TARGET_DIR)/release/varve" serve $(ARGS)

build: ## Build the release binary
	$(CARGO) build --release --locked

test: test-rust test-compat ## Run the Rust tests, then the end-to-end tests

test-rust: ## Run the Rust tests
	scripts/with-minio $(CARGO) test --workspace --locked

test-compat: ## Run real clients against the debug binary (flags: PYTEST_ARGS='-k multipart')
	$(CARGO) build --workspace --locked
	VARVE_BIN="$(TARGET_DIR)/debug/varve" $(PYTEST) $(PYTEST_ARGS)

test-memory: build ## Measure a gateway's memory over 2 GiB transfers (needs 10 GiB of temporary disk)
	VARVE_BIN="$(TARGET_DIR)/release/varve" $(PYTEST) -m memory --capture=no $(PYTEST_ARGS)

lint: ## Check formatting, lints and types
	$(CARGO_WITH_LINTERS) fmt --all --check
	$(CARGO_WITH_LINTERS) clippy --workspace --all-targets --locked -- -D warnings
	scripts/with-python ruff format --check compat-tests
	scripts/with-python ruff check compat-tests
	scripts/with-python mypy
	scripts/with-shellcheck shellcheck --external-sources $(SHELL_SCRIPTS)

fmt: ## Format the Rust and Python code
	$(CARGO_WITH_LINTERS) fmt --all
	scripts/with-python ruff check --select I --fix compat-tests
	scripts/with-python ruff format compat-tests
