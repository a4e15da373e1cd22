# The builder's version is the release of the Collector that builder-config.yaml uses. Before raising
# it, check that all modules of the distribution, and those that their tests import, can be downloaded.
OCB      := go run go.opentelemetry.io/collector/cmd/builder@v0.166.0
LINT     := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
MODULES  := . e2e bench
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
SOURCES  := $(shell find . -name '*.go' -not -name '*_test.go' -not -path './build/*' -not -path './e2e/*' -not -path './bench/*' -not -path './cmd/*' -not -path './demo/*')

.DEFAULT_GOAL := help
.PHONY: help demo collector cli test soak bench lint generate dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: collector cli ## Run the Collector on sample traces, and report what it found
	@go run ./demo

collector: bin/otelcol-genai ## Build bin/otelcol-genai with ocb

bin/otelcol-genai: builder-config.yaml go.mod $(SOURCES)
	@mkdir -p bin build
	$(OCB) --config builder-config.yaml
	mv build/otelcol-genai/otelcol-genai $@

cli: ## Build bin/genai-validator
	go build -ldflags '-X main.version=$(VERSION)' -o bin/genai-validator ./cmd/genai-validator

test: collector cli ## Run the tests; GOTESTFLAGS=-race adds the race detector
	go test -timeout 30m $(GOTESTFLAGS) ./...
	go test -timeout 30m ./processor -shards 1 -feature-gates pdata.useProtoPooling
	go test -timeout 30m ./processor -shards 8
	cd bench && go test $(GOTESTFLAGS) ./...
	cd e2e && go test -count=1 -p 1 -v -timeout 30m ./...

soak: collector ## Run the Collector under load for ten minutes, and check that memory stays flat
	cd e2e && go test -count=1 -v -tags soak -run TestSoak -timeout 20m .

# Each step runs even if an earlier one has failed.
bench: collector cli ## Compare the processor with tail_sampling and groupbytrace, and time the command
	status=0; \
	(cd bench && go run . $(BENCHFLAGS)) || status=1; \
	go test ./internal/genai -run '^$$' -bench Responses -benchtime 200ms || status=1; \
	go test ./cmd/genai-validator -run '^$$' -bench 'Check|SmallSpans|Run$$|Listen' -benchtime 1x || status=1; \
	exit $$status

dist: ## Write archives of both binaries for Linux and macOS to dist/
	VERSION='$(VERSION)' OCB='$(OCB)' scripts/dist.sh

lint: ## Run go vet and golangci-lint on every module
	for module in $(MODULES); do (cd $$module && go vet ./... && $(LINT) run ./...) || exit 1; done

# mdatagen names the generated tests' package after the directory, hence the link.
generate: ## Write the generated code and docs
	link=$$(mktemp -d)/genaivalidatorprocessor && ln -s "$(CURDIR)" "$$link" && \
		(cd "$$link" && go tool -modfile tools/go.mod mdatagen metadata.yaml); status=$$?; rm -r "$$(dirname "$$link")"; exit $$status
	go run ./internal/rule/manual > docs/rules.md
	go run ./internal/setting/manual > docs/configuration.md
	UPDATE=1 go test -count=1 ./cmd/genai-validator ./cmd/genai-validator/internal/report -run '^Test(Flag|JSON)Reference$$'

clean: ## Remove what was built
	rm -rf bin build dist
