package deploy

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

var (
	// variableReference matches ${env:NAME} and ${env:NAME:-default}.
	variableReference = regexp.MustCompile(`\$\{env:(\w+)(:-)?`)
	priceFile         = regexp.MustCompile(`/\S+/prices\.json`)
	yamlBlock         = regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")
)

func TestEveryConfigurationFileValidates(t *testing.T) {
	for _, directory := range []string{"deploy", "examples", "demo"} {
		found := 0
		require.NoError(t, fs.WalkDir(os.DirFS(harness.Path(".")), directory, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || (filepath.Ext(path) != ".yaml" && filepath.Ext(path) != ".yml") {
				return err
			}
			if text := string(readFile(t, harness.Path(path))); configuresCollector(t, text) {
				found++
				t.Run(path, func(t *testing.T) { validateWithPlaceholders(t, text) })
			}
			return nil
		}))
		require.Positive(t, found, "configurations in %s", directory)
	}
}

func TestEveryConfigurationInTheDocsValidates(t *testing.T) {
	pages, err := fs.Glob(os.DirFS(harness.Path(".")), "docs/*.md")
	require.NoError(t, err)
	found := 0
	for _, page := range append(pages, "README.md") {
		text := string(readFile(t, harness.Path(page)))
		for _, at := range yamlBlock.FindAllStringSubmatchIndex(text, -1) {
			t.Run(fmt.Sprintf("%s:%d", page, 1+strings.Count(text[:at[0]], "\n")), func(t *testing.T) {
				if block := text[at[2]:at[3]]; configuresCollector(t, block) {
					found++
					validateWithPlaceholders(t, block)
				}
			})
		}
	}
	require.Positive(t, found)
}

// configuresCollector tells the Collector's YAML from that of ocb, Kubernetes and Prometheus.
func configuresCollector(t *testing.T, text string) bool {
	t.Helper()
	var top map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &top), "%s", text)
	for key := range top {
		require.False(t, strings.HasPrefix(key, "gen_ai_validator"), "put the block under processors:, so that it can be validated")
	}
	sections := []string{"receivers", "processors", "exporters", "connectors", "extensions", "service"}
	return !strings.Contains(text, "gomod:") && slices.ContainsFunc(sections, func(section string) bool { return top[section] != nil })
}

// validateWithPlaceholders validates a configuration, or a part of one, with a
// made-up value for each variable that has no default.
func validateWithPlaceholders(t *testing.T, text string) {
	t.Helper()
	env := []string{"STORAGE_DIR=" + t.TempDir()}
	for _, name := range listRequiredVariables(text) {
		env = append(env, name+"="+newPlaceholder(t, name))
	}
	// The validator reads its price file even to validate.
	validate(t, env, completeConfig(t, priceFile.ReplaceAllLiteralString(text, writePriceFile(t))))
}

func writePriceFile(t *testing.T) string {
	t.Helper()
	return writeFile(t, "prices.json", []byte(`{"small": {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}}`))
}

func validate(t *testing.T, env []string, config []byte) {
	t.Helper()
	runCommand(t, t.TempDir(), env, harness.Path("bin/otelcol-genai"), "validate", "--config="+writeFile(t, "config.yaml", config))
}

func listRequiredVariables(text string) []string {
	var names []string
	for _, match := range variableReference.FindAllStringSubmatch(text, -1) {
		if match[2] == "" {
			names = append(names, match[1])
		}
	}
	return names
}

func newPlaceholder(t *testing.T, variable string) string {
	t.Helper()
	if variable == "PRICES_FILE" {
		return writePriceFile(t)
	}
	switch variable[strings.LastIndex(variable, "_")+1:] {
	case "ENDPOINT", "LISTEN", "ADDRESS":
		return harness.FindFreeAddress(t)
	case "DIR":
		return t.TempDir()
	case "FILE":
		return writeFile(t, "file", nil)
	default:
		return "localhost"
	}
}

// completeConfig gives a part of a configuration what it lacks to be a whole: a
// pipeline through all its components, and the stock components that it only names.
func completeConfig(t *testing.T, text string) []byte {
	t.Helper()
	var config map[string]map[string]any
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &config))
	if config["receivers"] != nil && config["exporters"] != nil && config["service"]["pipelines"] != nil {
		return []byte(text)
	}
	supply := func(section, id string, value any) {
		if config[section] == nil {
			config[section] = map[string]any{}
		}
		if _, present := config[section][id]; !present {
			config[section][id] = value
		}
	}
	type settings = map[string]any
	endpoint := harness.FindFreeAddress(t)
	supply("receivers", "otlp", settings{"protocols": settings{"grpc": nil}})
	supply("processors", "memory_limiter", settings{"check_interval": "1s", "limit_mib": 1000})
	supply("processors", "gen_ai_validator", nil)
	supply("exporters", "debug", nil)
	supply("exporters", "otlp_grpc", settings{"endpoint": endpoint})
	supply("exporters", "otlp_http", settings{"endpoint": "http://" + endpoint})
	ids := func(section string) []string { return slices.Sorted(maps.Keys(config[section])) }
	supply("service", "extensions", ids("extensions"))
	traces := settings{"receivers": ids("receivers"), "processors": ids("processors"), "exporters": ids("exporters")}
	supply("service", "pipelines", settings{"traces": traces})
	if partial, found := config["service"]["pipelines"].(settings)["traces"].(settings); found {
		maps.Copy(traces, partial)
		maps.Copy(partial, traces)
	}
	whole, err := yaml.Marshal(config)
	require.NoError(t, err)
	return whole
}
