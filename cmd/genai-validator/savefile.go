package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// saveFileMode keeps other users from reading the prompts in saved spans.
const saveFileMode = 0o600

// A saveFile writes each export as one line of OTLP/JSON. It has no buffer, so the file is complete
// whenever the process ends. The methods of a nil saveFile do nothing.
type saveFile struct {
	file *os.File
	// err is the first write error, after which nothing is written. onError is called with it.
	err     error
	onError func(error)
}

// createSaveFile creates or truncates path, unless it is one of the files in protectedPaths.
func createSaveFile(path string, protectedPaths []string, onError func(error)) (*saveFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, saveFileMode)
	if err != nil {
		return nil, err
	}
	if err := resetFile(file, protectedPaths); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &saveFile{file: file, onError: onError}, nil
}

func resetFile(file *os.File, protectedPaths []string) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	if slices.ContainsFunc(protectedPaths, func(path string) bool { return isSameFile(path, info) }) {
		return fmt.Errorf("%s is also the configuration, the baseline or the report", file.Name())
	}
	if err := file.Chmod(saveFileMode); err != nil {
		return err
	}
	return file.Truncate(0)
}

func (s *saveFile) writeTraces(traces ptrace.Traces) {
	if s != nil && s.err == nil && traces.SpanCount() > 0 {
		s.writeLine(new(ptrace.JSONMarshaler).MarshalTraces(traces))
	}
}

func (s *saveFile) writeLogs(logs plog.Logs) {
	if s != nil && s.err == nil && logs.LogRecordCount() > 0 {
		s.writeLine(new(plog.JSONMarshaler).MarshalLogs(logs))
	}
}

func (s *saveFile) writeLine(line []byte, err error) {
	if err == nil {
		_, err = s.file.Write(append(line, '\n'))
	}
	if err != nil {
		s.err = err
		s.onError(err)
	}
}

// close returns an error if any export is missing from the file.
func (s *saveFile) close() error {
	if s == nil {
		return nil
	}
	if err := errors.Join(s.err, s.file.Close()); err != nil {
		return fmt.Errorf("--save: the file is incomplete: %w", err)
	}
	return nil
}
