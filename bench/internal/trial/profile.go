package trial

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// measureWithProfile is [measureTime], and writes a CPU profile if t.ProfilePrefix is set.
func (t Trial) measureWithProfile(work func() error) (Result, error) {
	if t.ProfilePrefix == "" {
		return measureTime(work)
	}
	var profile bytes.Buffer
	if err := pprof.StartCPUProfile(&profile); err != nil {
		return Result{}, err
	}
	result, err := measureTime(work)
	pprof.StopCPUProfile()
	return result, errors.Join(err, os.WriteFile(t.ProfilePrefix+".cpu.pprof", profile.Bytes(), 0o644))
}

func (t Trial) writeHeapProfile() error {
	if t.ProfilePrefix == "" {
		return nil
	}
	runtime.GC()
	var profile bytes.Buffer
	if err := pprof.WriteHeapProfile(&profile); err != nil {
		return err
	}
	return os.WriteFile(t.ProfilePrefix+".heap.pprof", profile.Bytes(), 0o644)
}
