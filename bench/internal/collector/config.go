package collector

import (
	"maps"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
)

type object = map[string]any

// addresses are those at which a Collector listens.
type addresses struct {
	// endpoint is for gRPC.
	endpoint, httpEndpoint string
	metricsPort            int
}

// A pipelineConfig has the settings of a Collector's components by id. It has at most one processor.
type pipelineConfig struct {
	processors, exporters, extensions object
}

func newContenderConfig(setup contender.Setup, backend string) pipelineConfig {
	// A full queue must block, since tail_sampling and groupbytrace drop the spans that it refuses.
	queue := object{
		"sizer": "items", "queue_size": 50_000, "block_on_overflow": true,
		"batch": object{"min_size": 2048, "max_size": 4096, "flush_timeout": "200ms"},
	}
	c := pipelineConfig{processors: object{}, extensions: object{}, exporters: object{"otlp_grpc": object{
		"endpoint": backend, "tls": object{"insecure": true}, "compression": "none", "sending_queue": queue,
	}}}
	if setup.StorageDir != "" {
		c.extensions[contender.StorageID] = setup.StorageSettings()
	}
	if setup.RedisEndpoint != "" {
		c.extensions[contender.RedisID] = object{"endpoint": setup.RedisEndpoint, "expiration": "90m", "tls": object{"insecure": true}}
	}
	if setup.Kind != contender.Baseline {
		c.processors[string(setup.Kind)] = setup.Settings()
	}
	return c
}

// newBalancerConfig follows deploy/collector/balancer.yaml, without TLS, compression and retries.
func newBalancerConfig(replicas []*process) pipelineConfig {
	var endpoints []string
	for _, replica := range replicas {
		endpoints = append(endpoints, replica.endpoint)
	}
	disabled := object{"enabled": false}
	return pipelineConfig{exporters: object{"load_balancing": object{
		"routing_key": "traceID", "resolver": object{"static": object{"hostnames": endpoints}}, "sending_queue": disabled,
		"protocol": object{"otlp": object{"tls": object{"insecure": true}, "compression": "none", "sending_queue": disabled, "retry_on_failure": disabled}},
	}}}
}

func (c pipelineConfig) buildConfig(listening addresses) object {
	listIDs := func(components object) []string { return slices.Sorted(maps.Keys(components)) }
	return object{
		"receivers": object{"otlp": object{"protocols": object{
			"grpc": object{"endpoint": listening.endpoint}, "http": object{"endpoint": listening.httpEndpoint},
		}}},
		"processors": c.processors,
		"exporters":  c.exporters,
		"extensions": c.extensions,
		"service": object{
			"extensions": listIDs(c.extensions),
			"pipelines": object{"traces": object{
				"receivers": []string{"otlp"}, "processors": listIDs(c.processors), "exporters": listIDs(c.exporters),
			}},
			"telemetry": object{
				"logs": object{"level": "error"},
				"metrics": object{"readers": []any{
					object{"pull": object{"exporter": object{"prometheus": object{"host": loopback, "port": listening.metricsPort}}}},
				}},
			},
		},
	}
}
