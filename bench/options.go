package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

type options struct {
	suites, workloads, contenders selection
	rounds                        int
	window, longWait              time.Duration
	limitMiB                      int
	profileDirectory              string
	collectorBinary               string
	collectorSpans, replicaRate   int
}

func parseOptions(arguments []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	o.suites = newSelection(suites, func(p suite) string { return p.name })
	o.workloads = newSelection(comparisons, func(c comparison) string { return c.name })
	o.workloads.allowed = append(o.workloads.allowed, workload.Conversation.Name)
	o.workloads.selected = o.workloads.allowed
	o.contenders = newSelection(contender.Kinds, func(k contender.Kind) string { return string(k) })
	flags.Var(&o.suites, "parts", "the `list` of parts to run")
	flags.Var(&o.workloads, "workloads", "the `list` of workloads for the parts cpu, heap, binary, wait and replica")
	flags.Var(&o.contenders, "contenders", "the `list` of processors to measure")
	flags.IntVar(&o.rounds, "rounds", 3, "how often to take each timing that a target depends on")
	flags.DurationVar(&o.window, "window", 4*time.Second, "how long to measure CPU for, in whole seconds")
	flags.DurationVar(&o.longWait, "long-wait", 30*time.Second, "the decision wait of the part wait")
	flags.IntVar(&o.limitMiB, "limit", 64, "the memory_limit_mib that the part heap fills")
	flags.StringVar(&o.profileDirectory, "profiles", "", "a `directory` for CPU and heap profiles of the measurements in process")
	flags.StringVar(&o.collectorBinary, "collector", "../bin/otelcol-genai", "the Collector for the parts binary, wait and replica")
	flags.IntVar(&o.collectorSpans, "collector-spans", 3_600_000, "the most spans to send to one Collector")
	flags.IntVar(&o.replicaRate, "replica-rate", 6000, "the spans per second that the part replica sends to three replicas together; a single one gets four times as many")
	if err := flags.Parse(arguments); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	case min(o.rounds, o.limitMiB, o.collectorSpans) < 1:
		return o, errors.New("-rounds, -limit and -collector-spans must be at least 1")
	case o.replicaRate < minReplicaRate:
		return o, fmt.Errorf("-replica-rate must be at least %d", minReplicaRate)
	case o.window < time.Second || o.window%time.Second != 0:
		return o, errors.New("-window must be whole seconds, since tail_sampling works once a second")
	case o.longWait < 2*time.Second:
		return o, errors.New("-long-wait must be at least 2s")
	case o.profileDirectory != "":
		return o, os.MkdirAll(o.profileDirectory, 0o755)
	}
	return o, nil
}

// A selection is a flag whose value is a subset of allowed. The default is all of them.
type selection struct {
	allowed, selected []string
}

func newSelection[T any](list []T, name func(T) string) (c selection) {
	for _, element := range list {
		c.allowed = append(c.allowed, name(element))
	}
	c.selected = c.allowed
	return c
}

func (c *selection) String() string { return strings.Join(c.selected, ",") }

func (c *selection) Set(names string) error {
	c.selected = strings.Split(names, ",")
	for _, name := range c.selected {
		if !slices.Contains(c.allowed, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(c.allowed, ", "))
		}
	}
	return nil
}

func (c *selection) contains(name string) bool { return slices.Contains(c.selected, name) }
