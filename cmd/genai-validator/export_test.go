package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

// exportFiles is the test command "export-files FILE...". It posts each line of the files to OTEL_EXPORTER_OTLP_ENDPOINT.
// Like an SDK, it exits with 0 even if a request is rejected.
func exportFiles() {
	for _, path := range os.Args[1:] {
		content, err := os.ReadFile(path)
		for line := range bytes.Lines(content) {
			if err == nil {
				err = postLine(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), line)
			}
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "export:", err)
		}
	}
}

func postLine(endpoint string, line []byte) error {
	path := "/v1/traces"
	if bytes.HasPrefix(line, []byte(`{"resourceLogs"`)) {
		path = "/v1/logs"
	}
	response, err := http.Post(endpoint+path, "application/json", bytes.NewReader(line))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(body)))
	}
	return err
}
