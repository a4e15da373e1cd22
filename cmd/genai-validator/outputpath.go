package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/input"
)

// reportPrefixPattern matches how a report begins in each format.
var reportPrefixPattern = regexp.MustCompile(`^(Checked +[\d,]+ spans? in |\{\s*"version": "[^"]*",\s*"profile": |### genai-validator: |` +
	`<\?xml [^>]*>\s*<testsuites name="genai-validator"|<!doctype html>(?s:.*)<title>GenAI trace report)`)

// validateOutputPath returns an error if path contains traces, or is a file that the check reads: one under paths,
// or one of others. A previous report in an input directory may be overwritten.
func validateOutputPath(command *cobra.Command, path string, paths, others []string) error {
	output, err := os.Stat(path)
	if path == "-" || err != nil || !output.Mode().IsRegular() {
		return nil //nolint:nilerr // No data can be overwritten, and writeReport reports any error.
	}
	isOutput := func(path string) bool { return isSameFile(path, output) }
	isRead := slices.ContainsFunc(slices.Concat(paths, others), isOutput)
	if stdin, isFile := command.InOrStdin().(*os.File); isFile && slices.Contains(paths, "-") {
		info, err := stdin.Stat()
		isRead = isRead || err == nil && os.SameFile(info, output)
	}
	if !isRead && (output.Size() == 0 || isReport(path)) {
		return nil
	}
	if !isRead {
		files, _, _ := input.ListFiles(paths, func(string) {})
		isRead = slices.ContainsFunc(files, func(f input.File) bool { return isOutput(f.Path) })
	}
	switch {
	case isRead:
		return fmt.Errorf("%s is also an input", path)
	case containsTelemetry(command, path):
		// The file may be the source of a pipe on standard input.
		return fmt.Errorf("%s holds traces or logs; choose another file, or remove it first", path)
	}
	return nil
}

func isSameFile(path string, file os.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, file)
}

// probeOutputPath returns an error if the report could not be written to path. It changes no file.
func probeOutputPath(path string) error {
	info, err := os.Stat(path)
	exists := err == nil
	// Opening a named pipe would end its reader's input.
	if exists && !info.Mode().IsRegular() && !info.IsDir() {
		return nil
	}
	if !exists {
		probe, err := os.CreateTemp(filepath.Dir(path), ".genai-validator-*")
		if pathErr, isPathErr := errors.AsType[*os.PathError](err); isPathErr {
			return fmt.Errorf("can't create %s: %w", path, pathErr.Err)
		}
		return errors.Join(err, probe.Close(), os.Remove(probe.Name()))
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

func isReport(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	head, _ := io.ReadAll(io.LimitReader(file, 1<<10))
	return reportPrefixPattern.Match(head)
}

func containsTelemetry(command *cobra.Command, path string) bool {
	errFound := errors.New("the file has spans or log records")
	silent := input.Options{Logs: func(plog.Logs) error { return errFound }, Notice: func(string) {}, Progress: func(_, _ int64) {}}
	return errors.Is(input.Read(command.Context(), []string{path}, silent, func(batch ptrace.Traces) error {
		if batch.SpanCount() > 0 {
			return errFound
		}
		return nil
	}), errFound)
}
