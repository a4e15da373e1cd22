// Command bench compares the validator with other processors that hold traces,
// and prints Markdown tables. docs/performance.md describes the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
)

// A suite is a group of measurements with one table. The flag -parts selects suites. If some measurements
// fail, measure may return a table of the others together with the error.
type suite struct {
	name    string
	measure func(*bench, context.Context) (*table, error)
}

var suites = []suite{
	{"cpu", (*bench).measureCPU},
	{"parts", (*bench).measurePartialReleases},
	{"heap", (*bench).measureHeap},
	{"idle", (*bench).measureIdle},
	{"lifecycle", (*bench).measureLifecycle},
	{"contention", (*bench).measureContention},
	{"binary", (*bench).measureCollector},
	{"wait", (*bench).measureLongWait},
	{"replica", (*bench).measureReplicas},
}

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal("bench: ", err)
	}
}

func run(arguments []string) (err error) {
	if len(arguments) == 2 && arguments[0] == trial.Command {
		return trial.Serve(context.Background(), arguments[1])
	}
	b := new(bench)
	if b.options, err = parseOptions(arguments); err != nil {
		return err
	}
	if b.tempDirectory, err = os.MkdirTemp("", "genai-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.tempDirectory)) }()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	began := time.Now()
	fmt.Printf("%s on %s/%s, %d cores. Rounds: %d. Figures are medians, with the least and the greatest in brackets, or else from one round.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), b.rounds)
	for _, s := range suites {
		if b.suites.contains(s.name) && ctx.Err() == nil {
			err = errors.Join(err, b.runSuite(ctx, s))
		}
	}
	log.Printf("took %s", time.Since(began).Round(time.Second))
	return cmp.Or(context.Cause(ctx), err)
}

// runSuite prints the table of s, and the error of any measurement that has failed.
func (b *bench) runSuite(ctx context.Context, s suite) error {
	began := time.Now()
	results, err := s.measure(b, ctx)
	log.Printf("%s: took %s", s.name, time.Since(began).Round(time.Second))
	if results != nil {
		fmt.Print(results)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	fmt.Printf("\n**The part %s has failed:** %v\n", s.name, err)
	return fmt.Errorf("%s: %w", s.name, err)
}
