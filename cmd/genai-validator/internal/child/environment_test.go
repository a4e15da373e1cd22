package child

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func buildVariables(inherited ...string) (variables map[string]string, overridden []string) {
	environment, overridden := BuildEnvironment(inherited, "127.0.0.1:9")
	variables = map[string]string{}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables, overridden
}

func TestVariablesThatDivertOrDropSpansAreOverridden(t *testing.T) {
	expected, overridden := buildVariables()
	assert.Empty(t, overridden)
	assert.Equal(t, "http://127.0.0.1:9", expected["OTEL_EXPORTER_OTLP_ENDPOINT"])
	assert.NotContains(t, expected, "OTEL_EXPORTER_OTLP_PROTOCOL")
	for name, value := range map[string]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT": "https://backend.test", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://backend.test",
		"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "https://backend.test", "OTEL_EXPORTER_OTLP_HEADERS": "authorization=secret",
		"OTEL_EXPORTER_OTLP_LOGS_HEADERS": "authorization=secret", "OTEL_EXPORTER_OTLP_CERTIFICATE": "ca.pem",
		"OTEL_EXPORTER_OTLP_INSECURE": "false", "OTEL_EXPORTER_OTLP_TRACES_INSECURE": "false",
		"OTEL_TRACES_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "console", "OTEL_SDK_DISABLED": "true",
		"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.1", "OTEL_CONFIG_FILE": "otel.yaml", "TRACEPARENT": "00-1-2-00",
	} {
		actual, overridden := buildVariables(name + "=" + value)
		assert.Equal(t, expected, actual)
		assert.Equal(t, []string{name}, overridden)
	}
}

func TestOtherVariablesAreInherited(t *testing.T) {
	for name, value := range map[string]string{
		"PATH": "/bin", "EMPTY": "", "OTEL_SERVICE_NAME": "shop", "OTEL_RESOURCE_ATTRIBUTES": "a=b", "OTEL_METRICS_EXPORTER": "none",
		"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/json",
		"OTEL_TRACES_EXPORTER": "otlp_proto_http", "OTEL_BSP_SCHEDULE_DELAY": "7",
	} {
		actual, overridden := buildVariables(name + "=" + value)
		assert.Subset(t, actual, map[string]string{name: value})
		assert.Empty(t, overridden)
	}
}

func TestReceiverIsExemptFromProxies(t *testing.T) {
	actual, _ := buildVariables()
	assert.NotContains(t, actual, "no_proxy")
	for inherited, expected := range map[string]map[string]string{
		"HTTP_PROXY=p":                         {"HTTP_PROXY": "p", "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"},
		"https_proxy=p NO_PROXY=a.test":        {"no_proxy": "a.test,127.0.0.1", "NO_PROXY": "a.test,127.0.0.1"},
		"ALL_PROXY=p no_proxy=*":               {"no_proxy": "*", "NO_PROXY": "*"},
		"grpc_proxy=p no_grpc_proxy=grpc.test": {"no_grpc_proxy": "grpc.test,127.0.0.1"},
	} {
		actual, _ := buildVariables(strings.Fields(inherited)...)
		assert.Subset(t, actual, expected)
	}
}
