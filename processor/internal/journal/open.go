package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/storageclient"
)

// firstSharedVersion is the version of the state logs of the first release that shared them between replicas.
const firstSharedVersion = 3

// Contents is what a journal held at startup.
type Contents struct {
	// Requests are oldest first. The caller has a reference to each.
	Requests []*Record
	// Since is the time from which the stored logs have every open trace.
	Since time.Time
	// LastLoss is the time up to which acknowledged spans may be in no record, in nanoseconds since the epoch, or zero.
	LastLoss int64
	// OtherTenantKeys is set if the stored logs' tenants were identified by other metadata keys.
	OtherTenantKeys bool
	// HasUnsharedLogs is set if any state log is from a release whose replicas did not share them.
	HasUnsharedLogs bool

	journal *Journal
	// outbox and otherRecords are the records that are not requests, oldest first.
	outbox, otherRecords []*Record
}

// Open lists what is stored, and reads the checkpoints.
func Open(ctx context.Context, settings Settings) (*Journal, *Contents, error) {
	j := &Journal{settings: settings, writer: newWriter(settings.Client, settings.OnError)}
	c := &Contents{journal: j, Since: time.Now()}
	records, err := c.listRecords(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, record := range records {
		j.lastNumber.Store(record.number)
		switch record.kind {
		case requestKind:
			c.Requests = append(c.Requests, record)
		case logBatchKind, transferKind:
			c.outbox = append(c.outbox, record)
		default:
			c.otherRecords = append(c.otherRecords, record)
		}
	}
	j.update(func() {
		j.state = state{since: c.Since, tenantKeys: settings.TenantKeys, lastLoss: c.LastLoss}
		j.stateChanged = true
	})
	go j.run()
	return j, c, nil
}

// listRecords returns all records, oldest first, with their done field set.
func (c *Contents) listRecords(ctx context.Context) (records []*Record, err error) {
	done := map[*Record][]doneTrace{}
	var hasState, hasVersion1 bool
	err = storageclient.Walk(ctx, c.journal.settings.Client, func(key string, value []byte) (err error) {
		if key == stateKey {
			c.readState(value)
			hasState = true
		}
		record := parseKey(key)
		if record == nil {
			return nil
		}
		records = append(records, record.ref())
		version, _, _ := openValue(value)
		hasVersion1 = hasVersion1 || version == 1
		switch record.kind {
		case requestKind:
			// This must not be skipped and deleted, as a corrupt record is.
			if version > requestVersion {
				return fmt.Errorf("it holds format version %d, and this release reads up to version %d; run the release that wrote it", version, requestVersion)
			}
		case stateLogsKind:
			c.HasUnsharedLogs = c.HasUnsharedLogs || version < firstSharedVersion
		case checkpointKind:
			done[record], err = decodeCheckpoint(value)
			if err != nil {
				c.journal.settings.OnCorruption(key, err)
			}
		case receiptKind:
			// Corruption is reported when its state logs are read.
			done[record], _, _ = migrateReceipt(value, c.journal.settings.Rules)
		}
		return nil
	})
	if hasVersion1 && !hasState {
		// Version 1 has no state record, but has all state logs up to its shutdown.
		c.Since = time.Unix(0, 0)
	}
	slices.SortFunc(records, func(a, b *Record) int { return cmp.Compare(a.number, b.number) })
	for checkpoint, traces := range done {
		applyCheckpoint(checkpoint, traces, records)
	}
	return records, err
}

func (c *Contents) readState(value []byte) {
	stored, err := decodeState(value)
	switch {
	case err != nil:
		c.journal.settings.OnCorruption(stateKey, err)
	case stored.tenantKeys != c.journal.settings.TenantKeys:
		c.OtherTenantKeys = true
	default:
		c.Since = stored.since
		c.LastLoss = stored.lastLoss
		if stored.isBusy {
			c.LastLoss = time.Now().UnixNano()
		}
	}
}

func applyCheckpoint(checkpoint *Record, traces []doneTrace, records []*Record) {
	for _, d := range traces {
		index, stored := slices.BinarySearchFunc(records, d.record, func(r *Record, number uint64) int { return cmp.Compare(r.number, number) })
		// A checkpoint is never about a checkpoint, which could create a reference cycle.
		if !stored || records[index].kind == checkpointKind || (checkpoint.kind == receiptKind && records[index].kind != requestKind) {
			continue
		}
		record := records[index]
		record.retainCheckpoint(checkpoint)
		if record.done == nil {
			record.done = map[pcommon.TraceID]bool{}
		}
		record.done[d.trace] = true
	}
}

// MayRepeat reports whether the requests may have spans of the state logs in record.
func (c *Contents) MayRepeat(record *Record) bool {
	return len(c.Requests) > 0 && c.Requests[0].number < record.number
}

// ReadStateLogs visits the parts of the stored state logs, oldest first, and then
// releases the records that nothing refers to. visit keeps a part by calling Restore.
// A record that can't be read is skipped, and moves Since.
func (c *Contents) ReadStateLogs(ctx context.Context, visit func(*StateLogPart, *Record)) error {
	for _, record := range c.otherRecords {
		parts, err := c.readLogParts(ctx, record)
		if errors.Is(err, ErrCorrupt) {
			c.journal.settings.OnCorruption(record.Key(), err)
			c.Since = time.Now()
			parts = nil
			c.journal.AdvanceWatermark(c.Since)
		} else if err != nil {
			return err
		}
		for i := range parts {
			if !record.done[parts[i].Key.Trace] {
				visit(&parts[i], record)
			}
		}
		record.done = nil
		c.journal.Unref(record)
	}
	c.otherRecords = nil
	return nil
}

func (c *Contents) readLogParts(ctx context.Context, record *Record) (parts []StateLogPart, err error) {
	if record.kind == checkpointKind {
		return nil, nil
	}
	value, err := c.journal.settings.Client.Get(ctx, record.Key())
	switch {
	case err != nil:
	case record.kind == receiptKind:
		_, parts, err = migrateReceipt(value, c.journal.settings.Rules)
	default:
		parts, err = decodeLogParts(value, c.journal.settings.Rules)
	}
	return parts, err
}
