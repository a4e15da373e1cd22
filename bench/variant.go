package main

import "github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"

// A variant is a contender with one set of options.
type variant struct {
	name                                   string
	kind                                   contender.Kind
	storage, tenfold, customRules, records bool
	// noHashing turns tool_call_loop off.
	noHashing bool
	// logsInput adds a logs pipeline that emits no records. mappings reads the keys of [workload.Mapped].
	logsInput, mappings bool
	// queueOnly leaves only the copying of spans into the buffer and out of it, which is the floor of the design.
	queueOnly bool
	// hold is empty for the default.
	hold string
	// filledMiB, unless zero, is a memory limit that is filled before the measurement.
	filledMiB int
}

var (
	baseline               = variant{name: "floor", kind: contender.Baseline, logsInput: true}
	tailSampling           = variant{name: "tail_sampling", kind: contender.TailSampling}
	groupByTrace           = variant{name: "groupbytrace", kind: contender.GroupByTrace}
	validator              = variant{name: "validator", kind: contender.Validator}
	withFileStorage        = variant{name: "validator-storage", kind: contender.Validator, storage: true}
	withHoldGenAI          = variant{name: "validator-hold", kind: contender.Validator, hold: "gen_ai"}
	withHoldNone           = variant{name: "validator-none", kind: contender.Validator, hold: "none"}
	withRecords            = variant{name: "validator-records", kind: contender.Validator, records: true}
	withHoldNoneAndRecords = variant{name: "validator-none-records", kind: contender.Validator, hold: "none", records: true}
	withCustomRules        = variant{name: "validator-rules", kind: contender.Validator, customRules: true}
	withoutHashing         = variant{name: "validator-unhashed", kind: contender.Validator, noHashing: true}
	withTenfoldWait        = variant{name: "validator-tenfold", kind: contender.Validator, tenfold: true}
	atSteadyState          = variant{name: "validator-steady", kind: contender.Validator, filledMiB: steadyLimitMiB}
	withCompression        = variant{name: "validator-compressed", kind: contender.Validator, filledMiB: compressedLimitMiB}
	withLogsInput          = variant{name: "validator-logs", kind: contender.Validator, logsInput: true}
	withMappings           = variant{name: "validator-mappings", kind: contender.Validator, mappings: true}
	withQueueOnly          = variant{name: "validator-queue-only", kind: contender.Validator, queueOnly: true}
)

func (v variant) contender() contender.Kind { return v.kind }

func (v variant) newSetup() contender.Setup {
	return contender.Setup{
		Kind: v.kind, DecisionWait: decisionWait, Hold: v.hold, CustomRules: v.customRules, NoHashing: v.noHashing,
		Records: v.records, LogsInput: v.logsInput, Mappings: v.mappings, QueueOnly: v.queueOnly,
	}
}
