package sharedstate

import (
	"bytes"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
)

const (
	// verificationDelay is longer than the time from a replica's read of a register to its write.
	verificationDelay = 250 * time.Millisecond
	// maxVerifications bounds how often a register is read again after a write.
	maxVerifications = 3
	// registersPerWrite bounds the reads that delay a register's write.
	registersPerWrite = 8
	// keysPerTimeout is the number of index keys for which a request gets a further [Timeout].
	keysPerTimeout = 2048
)

// A register is a value that several replicas write without a lock. Each merges the stored value with
// its own, and writes the result. A concurrent write can undo that, which the next exchange repairs.
type register struct {
	key string
	// merge takes the stored value, or nil. It returns the value to store, and a register to exchange as well, or nil.
	merge func(stored []byte) (merged []byte, related *register)
	// verify makes an exchange read the register again, verificationDelay after a write.
	verify bool
}

// newIndexRegister returns the register of an index key.
func (c *Client) newIndexRegister(key correlate.SharedKey, verify bool) register {
	return register{key: key.String(), verify: verify, merge: func(stored []byte) ([]byte, *register) {
		merged, related := c.settings.Index.Merge(key, stored, c.settings.Clock.Now())
		if related == nil {
			return merged, nil
		}
		return merged, new(c.newIndexRegister(*related, false))
	}}
}

// getTimeout returns the timeout of a request that exchanges keyCount index keys.
func getTimeout(keyCount int) time.Duration {
	return Timeout * time.Duration(1+keyCount/keysPerTimeout)
}

// exchange merges each register with its stored value, and stores the results that differ.
func (c *Client) exchange(ctx context.Context, registers []register) error {
	for verificationCount := 0; ; verificationCount++ {
		groups := slices.Collect(slices.Chunk(registers, registersPerWrite))
		err := runConcurrently(len(groups), func(i int) (err error) {
			groups[i], err = c.exchangeOnce(ctx, groups[i])
			return err
		})
		registers = slices.DeleteFunc(slices.Concat(groups...), func(r register) bool { return !r.verify })
		if err != nil || len(registers) == 0 || verificationCount == maxVerifications {
			return err
		}
		// A request that sleeps puts no load on the storage, and must not limit the rate of the others.
		c.requestCount.Add(-1)
		err = sleep(ctx, verificationDelay)
		c.requestCount.Add(1)
		if err != nil {
			return err
		}
	}
}

func (c *Client) exchangeOnce(ctx context.Context, registers []register) (written []register, err error) {
	reads := make([]*storage.Operation, len(registers))
	for i, r := range registers {
		reads[i] = storage.GetOperation(r.key)
	}
	if err := c.pool.read(ctx, reads); err != nil {
		return nil, err
	}
	var writes []*storage.Operation
	for i := range registers {
		stored := reads[i].Value
		for r := &registers[i]; ; {
			merged, related := r.merge(stored)
			if merged != nil && !bytes.Equal(merged, stored) {
				writes = append(writes, storage.SetOperation(r.key, merged))
				written = append(written, *r)
			}
			if related == nil {
				break
			}
			r = related
			if stored, err = c.pool.get(ctx, r.key); err != nil {
				return nil, err
			}
		}
	}
	return written, c.pool.write(ctx, writes...)
}
