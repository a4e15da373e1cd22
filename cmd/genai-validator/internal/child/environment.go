package child

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const exporterPrefix = "OTEL_EXPORTER_OTLP_"

// removedVariables would configure the SDK from a file instead, or put all runs in the caller's trace, which hides orphans.
var removedVariables = []string{"OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE", "OTEL_TRACES_SAMPLER_ARG", "TRACEPARENT", "TRACESTATE"}

// batchDefaults make a batch processor export soon, and not drop a burst of spans. Inherited values take precedence.
var batchDefaults = map[string]string{
	"OTEL_BSP_SCHEDULE_DELAY": "200", "OTEL_BSP_MAX_QUEUE_SIZE": "65536",
	"OTEL_BLRP_SCHEDULE_DELAY": "200", "OTEL_BLRP_MAX_QUEUE_SIZE": "65536",
}

var proxyVariables = []string{"http_proxy", "https_proxy", "all_proxy", "grpc_proxy"}

// BuildEnvironment returns inherited with the variables that send all spans and log records to address, a loopback
// host and port. It also returns the names of the inherited telemetry variables that it changed or removed.
//
// The protocol is left to the SDK, which may have only one exporter installed. The endpoints of single signals
// are removed and not set, because they need a path for HTTP and must have none for gRPC.
func BuildEnvironment(inherited []string, address string) (environment, overridden []string) {
	original := map[string]string{}
	for _, entry := range inherited {
		name, value, _ := strings.Cut(entry, "=")
		original[name] = value
	}
	assigned := map[string]string{
		exporterPrefix + "ENDPOINT": "http://" + address,
		exporterPrefix + "INSECURE": "true",
		"OTEL_SDK_DISABLED":         "false",
		"OTEL_TRACES_SAMPLER":       "always_on",
		"OTEL_TRACES_EXPORTER":      selectExporter(original["OTEL_TRACES_EXPORTER"]),
		"OTEL_LOGS_EXPORTER":        selectExporter(original["OTEL_LOGS_EXPORTER"]),
	}
	for _, entry := range inherited {
		name, value, _ := strings.Cut(entry, "=")
		replacement, isAssigned := assigned[name]
		switch {
		case !isAssigned && !isRemoved(name):
			environment = append(environment, entry)
		case value != "" && value != replacement:
			overridden = append(overridden, name)
		}
	}
	for name, value := range batchDefaults {
		assigned[name] = cmp.Or(original[name], value)
	}
	host, _, _ := strings.Cut(address, ":")
	maps.Copy(assigned, buildProxyExceptions(original, host))
	// Of two entries with one name, os/exec uses the last.
	for _, name := range slices.Sorted(maps.Keys(assigned)) {
		environment = append(environment, name+"="+assigned[name])
	}
	slices.Sort(overridden)
	return environment, overridden
}

// isRemoved includes every OTLP exporter's endpoint, headers, certificates and compression, which belong to another backend.
func isRemoved(name string) bool {
	if strings.HasPrefix(name, exporterPrefix) {
		return !strings.HasSuffix(name, "_PROTOCOL") && !strings.HasSuffix(name, "_TIMEOUT")
	}
	return slices.Contains(removedVariables, name)
}

// selectExporter keeps Python's names for one protocol's OTLP exporter, such as otlp_proto_http.
func selectExporter(inherited string) string {
	for name := range strings.SplitSeq(inherited, ",") {
		if name = strings.TrimSpace(name); strings.HasPrefix(name, "otlp_") {
			return name
		}
	}
	return "otlp"
}

// buildProxyExceptions returns the variables that exempt host from the proxies in original. Without
// a proxy variable it returns none, because setting no_proxy makes Python ignore the system's proxy settings.
func buildProxyExceptions(original map[string]string, host string) map[string]string {
	if !slices.ContainsFunc(proxyVariables, func(name string) bool { return cmp.Or(original[name], original[strings.ToUpper(name)]) != "" }) {
		return nil
	}
	// Programs differ in which spelling they prefer.
	exceptions := map[string]string{
		"no_proxy": cmp.Or(original["no_proxy"], original["NO_PROXY"]),
		"NO_PROXY": cmp.Or(original["NO_PROXY"], original["no_proxy"]),
	}
	if list, isSet := original["no_grpc_proxy"]; isSet {
		exceptions["no_grpc_proxy"] = list
	}
	for name, list := range exceptions {
		if list != "*" {
			exceptions[name] = strings.TrimPrefix(list+","+host, ",")
		}
	}
	return exceptions
}
