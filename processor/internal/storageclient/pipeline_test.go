package storageclient

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// fakeRedis has the methods of a go-redis client and of its pipeline that [ReadPipeline] calls.
type fakeRedis map[string][]byte

type fakeCommand []byte

func (r fakeRedis) Pipeline() fakeRedis                           { return r }
func (r fakeRedis) Get(_ context.Context, key string) fakeCommand { return r[key] }
func (fakeRedis) Exec(context.Context) ([]any, error)             { return nil, errors.New(redisNotFound) }

func (c fakeCommand) Bytes() ([]byte, error) {
	if c == nil {
		return nil, errors.New(redisNotFound)
	}
	return c, nil
}

type writingClient struct {
	storage.Client
	set func(key string, value []byte) error
}

func (c writingClient) Set(_ context.Context, key string, value []byte) error {
	return c.set(key, value)
}

func TestAReadPipelineIsUsedOnlyIfItReadsWhatTheClientWrites(t *testing.T) {
	for name, test := range map[string]struct {
		separator, header string
		lacksMethods      bool
		err               error
		isUsable          bool
	}{
		"the known version": {isUsable: true},
		"other keys":        {separator: ":"},
		"other values":      {header: "v2"},
		"other methods":     {lacksMethods: true},
		"an outage":         {err: errors.New("connection refused")},
	} {
		t.Run(name, func(t *testing.T) {
			redis := fakeRedis{}
			client := writingClient{set: func(key string, value []byte) error {
				redis["prefix"+test.separator+key] = append([]byte(test.header), value...)
				return test.err
			}}
			pipeline := &ReadPipeline{reflect.ValueOf(redis), "prefix"}
			if test.lacksMethods {
				pipeline.client = reflect.ValueOf(struct{}{})
			}
			verified, err := pipeline.verify(t.Context(), client, "probe")
			assert.Equal(t, test.err, err)
			assert.Equal(t, test.isUsable, verified != nil)
		})
	}
}

func TestAClientWithOtherFieldsHasNoReadPipeline(t *testing.T) {
	type fields struct {
		storage.Client
		client *fakeRedis
		prefix string
	}
	for _, client := range []storage.Client{storage.NewNopClient(), fields{}, fields{client: &fakeRedis{}, prefix: "prefix"}, struct{ *fields }{}} {
		pipeline, err := OpenReadPipeline(t.Context(), client, "probe")
		require.NoError(t, err)
		assert.Nil(t, pipeline)
	}
}
