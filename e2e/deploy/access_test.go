package deploy

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// newUnreachablePeerVariables names peers that don't run.
func newUnreachablePeerVariables(t *testing.T) variables {
	t.Helper()
	unusedAddress := harness.FindFreeAddress(t)
	return variables{
		"BACKEND_ENDPOINT": unusedAddress, "REDIS_ENDPOINT": unusedAddress,
		"REPLICA_HOSTNAME": loopback, "REPLICA_PORT": strings.TrimPrefix(unusedAddress, loopback+":"),
	}
}

func TestListenersOnANetworkDemandTLSAndTheToken(t *testing.T) {
	for name := range tokenByConfig {
		t.Run(name, func(t *testing.T) {
			collector, request := startShippedCollector(t, name, newUnreachablePeerVariables(t)), harness.NewLoad(1).Request(1)
			assert.Equal(t, codes.Unauthenticated, status.Code(collector.export(t, request)))
			assert.Equal(t, codes.Unauthenticated, status.Code(collector.export(t, request, "authorization", "Bearer wrong")))
			if name == "replica" { // It has no HTTP receiver.
				assert.Equal(t, codes.Unauthenticated, status.Code(collector.export(t, request, "authorization", "Bearer "+ingestToken)))
				return
			}
			code, err := collector.post(request, "Authorization", "Bearer wrong")
			require.NoError(t, err)
			assert.Equal(t, http.StatusUnauthorized, code)
		})
	}
}

func TestAMissingSecretStopsTheCollector(t *testing.T) {
	for name := range tokenByConfig {
		for message, missing := range map[string][]string{
			"no bearer token provided": {"INGEST_TOKEN", "REPLICA_TOKEN"},
			"certificate and key":      {"TLS_CERT_FILE", "TLS_KEY_FILE"},
		} {
			t.Run(name+"/"+missing[0], func(t *testing.T) {
				env := newUnreachablePeerVariables(t)
				for _, variable := range missing {
					env[variable] = ""
				}
				assert.Contains(t, newShippedCollector(t, name, env).FailToStart(), message)
			})
		}
	}
}

func TestListenersWithoutATokenDefaultToLoopback(t *testing.T) {
	listener := regexp.MustCompile(`\$\{env:(\w+_LISTEN|METRICS_HOST):-([^:}]*)`)
	files, err := filepath.Glob(harness.Path("deploy/collector/*.yaml"))
	require.NoError(t, err)
	var checked []string
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		for _, match := range listener.FindAllStringSubmatch(string(readFile(t, file)), -1) {
			if variable, host := match[1], match[2]; tokenByConfig[name] == "" || !strings.HasPrefix(variable, "OTLP_") {
				assert.Contains(t, []string{loopback, "localhost"}, host, "%s in %s", variable, name)
				checked = append(checked, name+" "+variable)
			}
		}
	}
	assert.Subset(t, checked, []string{"sidecar OTLP_GRPC_LISTEN", "sidecar OTLP_HTTP_LISTEN", "gateway HEALTH_LISTEN", "gateway METRICS_HOST"})
}
