SHELL := bash -o pipefail
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PREFIX ?= $(HOME)/.local
# The guests to embed, as OS-ARCH. One that is left out is compiled when first needed.
GUESTS ?= linux-amd64 linux-arm64 $(filter darwin-%,$(shell go env GOOS)-$(shell go env GOARCH))
# The platforms of the host-only programs to embed, such as the egress program. Only a Linux host runs them.
EGRESS ?= $(filter linux-%,$(shell go env GOOS)-$(shell go env GOARCH))
# Flags for `go test`, such as -race.
TESTFLAGS ?=
# Which benchmarks to run.
BENCH ?= .
# shellcheck, ruff and oxlint apply to files added after RELEASE, and .golangci-new.yml to lines changed after LINT_BASE.
RELEASE := 8b995d9
LINT_BASE := a8f6b61
PREBUILT := internal/guestbin/prebuilt
# `go test ./...` would also compile Modal's SDK, which no test links.
TESTED_PACKAGES = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)
# A package's tests are unit tests unless they use the testbed. The slowest start first, so that no core is idle at the end.
UNIT_PACKAGES = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.TestImports}} {{.XTestImports}}{{end}}' ./... | \
	awk '!/internal\/testbed/ {print $$1}')
SLOWEST_UNIT_PACKAGES := $(addprefix ./internal/,snapshot/layer workspace/projectcopy sandbox kanban/dispatch)
# This test needs root and newuidmap, to repeat its package's tests in the namespaces of other users. `make test` runs it.
NON_UNIT_TESTS := ^TestUnprivilegedUsers$$
# The source that mypy checks, and the projects that tsc checks. Tests are linted only.
PYTHON_SOURCE := sdk/python/src/berth examples/evaluate.py internal/guest/code/kernel/kernel.py
TYPESCRIPT_PROJECTS := internal/e2b/testdata sdk/typescript examples internal/dashboard internal/guest/code/kernel
# Lists the files that match the patterns in $(1) and are not in RELEASE, committed or not.
list_new_files = { git diff --name-only --no-renames --diff-filter=A $(RELEASE) -- $(1); git ls-files --others --exclude-standard -- $(1); }

.PHONY: build guests manual release install test test-compile test-unit test-extended vet-darwin vulncheck lint bench testbed testbed-down clean
.PHONY: lint-python lint-javascript sdk

build: guests ## Build bin/berth with its guests embedded
	CGO_ENABLED=0 go build -tags embedguest \
		-ldflags '-s -w -X github.com/berth/berth/internal/cli.release=$(VERSION)' -o bin/berth ./cmd/berth
	CGO_ENABLED=0 go build -ldflags '-s -w' -o bin/berth-modal ./cmd/berth-modal

guests:
	CGO_ENABLED=0 go run ./cmd/berth-prebuild -guests '$(GUESTS)' -hosts '$(EGRESS)' $(PREBUILT)
	set -e; mkdir -p bin; for file in $(PREBUILT)/*.gz; do \
		program=bin/$$(basename $$file .gz); rm -f $$program; gzip -dc $$file >$$program; chmod +x $$program; \
	done

install: build manual ## Install it in PREFIX, with its man pages and completions
	mkdir -p "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/share"
	install bin/berth bin/berth-modal "$(DESTDIR)$(PREFIX)/bin"
	cp -R bin/share/. "$(DESTDIR)$(PREFIX)/share"

manual: ## Write man pages, shell completions, the docs and the licences to bin/share
	rm -rf bin/share
	CGO_ENABLED=0 go run ./internal/cli/manual bin/share

release: ## Build the archives and the .deb in dist/, without publishing
	goreleaser release --snapshot --clean

test: ## Run the tests, on whichever engines are up
	@go run ./internal/testbed/engines
	go test -timeout 35m $(TESTFLAGS) $(TESTED_PACKAGES)

test-compile: ## Fill the build cache for `make test`
	go list -export -test -deps $(TESTFLAGS) $(TESTED_PACKAGES) >/dev/null

# Tests spend some time waiting, so more run at once than there are cores. `make lint` runs vet.
# Go's build cache holds no test binaries, and linking them takes a third of the time. With -o, only outdated ones are linked.
# It requires that no two of the packages have the same directory name.
test-unit: export GOGC := 400
test-unit: ## Run the tests that need no engine and no built binary
	go test -p 5 -parallel 8 -vet=off -ldflags='-s -w' -o bin/unit-tests/ -skip '$(NON_UNIT_TESTS)' $(TESTFLAGS) \
		$(SLOWEST_UNIT_PACKAGES) $(UNIT_PACKAGES)

test-extended: vet-darwin ## Run the tests that are too slow for CI, such as native in a VM (root, Debian)
	testbed/testbed.sh install
	apt-get install -y -qq --no-install-recommends qemu-system-x86 e2fsprogs >/dev/null
	testbed/extended.sh

lint: export CGO_ENABLED := 0
lint: ## Run golangci-lint and shellcheck
	golangci-lint run
	golangci-lint run --config .golangci-new.yml --new-from-rev $(LINT_BASE)
	git diff --name-only --diff-filter=A $(RELEASE) -- '*.sh' 'deploy/deb/p*' | xargs -r shellcheck --external-sources

sdk: ## Generate the SDKs' types and route methods, and Python's blocking client
	go run ./internal/sdkgen

lint-python: ## Run ruff and mypy
	$(call list_new_files,'*.py') | xargs -r testbed/python.sh run ruff check --quiet
	$(call list_new_files,'*.py') | xargs -r testbed/python.sh run ruff format --quiet --diff
	echo $(PYTHON_SOURCE) | xargs -r testbed/python.sh run mypy --strict --python-version 3.11

lint-javascript: node_modules ## Run oxlint and tsc
	node internal/dashboard/types/generate.js
	$(call list_new_files,'*.js' '*.cjs' '*.mjs' '*.ts' '*.mts') | xargs -r node_modules/.bin/oxlint --deny-warnings
	echo $(TYPESCRIPT_PROJECTS) | xargs -r -n1 node_modules/.bin/tsc --noEmit --project

node_modules: package-lock.json
	npm ci --silent --no-audit --no-fund --ignore-scripts
	touch node_modules

vet-darwin: ## Check that everything compiles for macOS
	GOOS=darwin CGO_ENABLED=0 go vet ./...

vulncheck: ## Check the dependencies against Go's vulnerability database, which needs the network
	go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 ./...

# It times installed copies. The file that the linker has just written starts more slowly.
bench: build ## Time Berth beside its baselines
	rm -rf bin/timed && mkdir bin/timed && install bin/berth bin/berth-modal bin/berth-*-*-* bin/timed
	BERTH_TEST_BIN=$(CURDIR)/bin/timed go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m ./internal/bench | grep -v 'ns/op$$'

testbed: ## Install and start real engines for the tests (root, Debian)
	testbed/testbed.sh install
	testbed/testbed.sh up

testbed-down: ## Stop them
	testbed/testbed.sh down

clean:
	rm -rf bin dist $(PREBUILT)/*-*
