package trial

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"runtime/pprof"
	"slices"

	"github.com/google/pprof/profile"
)

// measureLatency sends a large trace, which is the first t.WarmUp spans. It then sends other spans until
// that trace has been delivered, and returns the maximum request latency in Elapsed.
func measureLatency(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	if err := p.sendUntil(ctx, t.WarmUp); err != nil {
		return Result{}, err
	}
	if p.delivered.Spans() > 0 {
		return Result{}, errors.New("part of the large trace was delivered before the rest was sent")
	}
	p.maxLatency = 0
	// After the large trace is delivered, the processor holds far fewer than t.WarmUp spans.
	for p.delivered.Spans() < t.WarmUp || p.sentCount()-p.delivered.Spans() > t.WarmUp/2 {
		if err := p.sendUntil(ctx, p.sentCount()+1); err != nil {
			return Result{}, err
		}
	}
	return Result{Spans: p.sentCount(), Elapsed: p.maxLatency}, p.flush(ctx, p.input.Sent.Checksum())
}

// A Lock is a mutex that all shards of the validator share.
type Lock struct {
	Name string
	// holders matches the functions that acquire it. All their CPU time counts, which gives an upper bound.
	holders *regexp.Regexp
}

// SharedLocks lists the locks that are measured. With a single tenant, per-tenant locks are shared too.
var SharedLocks = []Lock{
	{"The index's tool calls", regexp.MustCompile(`/correlate\.\(\*((issuer|execution|timing)Index\)|joiner\)\.join(Tool|Issuer)$)`)},
	{"The index's model calls", regexp.MustCompile(`/correlate\.\(\*(recordIndex\)|joiner\)\.joinModelCall$|Index\)\.(observeUsage|FindConvention)$)`)},
	{"A send queue", regexp.MustCompile(`/sendqueue\.\(\*Queue\)\.update$`)},
	{"The memory budget", regexp.MustCompile(`/memorylimit\.\(\*(Budget|TenantQuota|Shard)\)`)},
	{"A tenant's resources", regexp.MustCompile(`/resourcescope\.\(\*Table\)`)},
	{"The tenants", regexp.MustCompile(`/tenant\.\(\*Registry\)`)},
}

// measureLocks profiles the work of [measureCPU], and finds each lock's share of it.
func measureLocks(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	if err := p.sendUntil(ctx, t.WarmUp); err != nil {
		return Result{}, err
	}
	var data bytes.Buffer
	if err := pprof.StartCPUProfile(&data); err != nil {
		return Result{}, err
	}
	err := p.sendUntil(ctx, t.Spans)
	pprof.StopCPUProfile()
	samples, parseErr := profile.Parse(&data)
	if err = errors.Join(err, parseErr); err != nil {
		return Result{}, err
	}
	result := Result{LockShares: make([]float64, len(SharedLocks))}
	total := 0.0
	for _, sample := range samples.Sample {
		total += float64(sample.Value[0])
		for i, lock := range SharedLocks {
			if hasFrame(sample, lock.holders) {
				result.LockShares[i] += float64(sample.Value[0])
			}
		}
	}
	if slices.Max(result.LockShares) == 0 {
		return result, errors.New("the profile has none of the functions that take locks; they may have been renamed")
	}
	for i := range result.LockShares {
		result.LockShares[i] /= total
	}
	return result, p.flush(ctx, p.input.Sent.Checksum())
}

func hasFrame(sample *profile.Sample, functions *regexp.Regexp) bool {
	return slices.ContainsFunc(sample.Location, func(location *profile.Location) bool {
		return slices.ContainsFunc(location.Line, func(line profile.Line) bool { return functions.MatchString(line.Function.Name) })
	})
}
