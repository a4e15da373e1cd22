// Package collectorconfig takes the processor's settings from a Collector's YAML.
package collectorconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/confmap/provider/yamlprovider"
	"go.uber.org/zap"

	validator "github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/metadata"
)

// Load merges files as the Collector does, and returns the settings of the
// processor with the given id, or of the only one if id is empty. Without files
// it returns the defaults. Unset variables are logged to logger.
// It also returns every file that it has read, the included ones too.
func Load(ctx context.Context, paths []string, id string, logger *zap.Logger) (*validator.Config, []string, error) {
	config := validator.NewFactory().CreateDefaultConfig().(*validator.Config)
	if len(paths) == 0 {
		return config, nil, nil
	}
	l, merged := &loader{logger: logger}, confmap.New()
	for _, path := range paths {
		if err := mergeFile(merged, l.recordFile(path)); err != nil {
			return nil, nil, fmt.Errorf("--config %s: %w", path, err)
		}
	}
	if err := l.unmarshalProcessor(ctx, merged, id, config); err != nil {
		return nil, nil, fmt.Errorf("--config %s: %w", strings.Join(paths, ", "), err)
	}
	return config, l.files, nil
}

type loader struct {
	logger *zap.Logger
	files  []string
}

// recordFile adds the path in uri to l.files, and returns it.
func (l *loader) recordFile(uri string) string {
	l.files = append(l.files, strings.TrimPrefix(uri, "file:"))
	return l.files[len(l.files)-1]
}

// A recordingProvider records each included file in its loader.
type recordingProvider struct {
	confmap.Provider
	loader *loader
}

func (p recordingProvider) Retrieve(ctx context.Context, uri string, watcher confmap.WatcherFunc) (*confmap.Retrieved, error) {
	p.loader.recordFile(uri)
	return p.Provider.Retrieve(ctx, uri, watcher)
}

func mergeFile(merged *confmap.Conf, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	retrieved, err := confmap.NewRetrievedFromYAML(text)
	if err != nil {
		return err
	}
	conf, err := retrieved.AsConf()
	if err != nil {
		return fmt.Errorf("not a Collector's YAML: %w", err)
	}
	return merged.Merge(conf)
}

func (l *loader) unmarshalProcessor(ctx context.Context, merged *confmap.Conf, id string, config *validator.Config) error {
	processors := merged.Get("processors")
	if _, included := processors.(string); included {
		conf, err := l.expandSection(ctx, processors)
		if err != nil {
			return err
		}
		processors = conf.ToStringMap()
	}
	sections, _ := processors.(map[string]any)
	id, err := selectProcessorID(slices.Sorted(maps.Keys(sections)), id)
	if err != nil {
		return err
	}
	section, err := l.expandSection(ctx, sections[id])
	if err == nil {
		err = section.Unmarshal(config)
	}
	if err == nil {
		err = config.Validate()
	}
	if err != nil {
		return fmt.Errorf("processors::%s: %w", id, err)
	}
	return nil
}

func selectProcessorID(ids []string, requested string) (string, error) {
	ids = slices.DeleteFunc(ids, func(id string) bool {
		kind, _, _ := strings.Cut(id, "/")
		return kind != metadata.Type.String()
	})
	switch listed := strings.Join(ids, ", "); {
	case len(ids) == 0:
		return "", fmt.Errorf("there is no %s under processors", metadata.Type)
	case slices.Contains(ids, requested):
		return requested, nil
	case requested != "":
		return "", fmt.Errorf("there is no processor %q; use one of %s", requested, listed)
	case len(ids) > 1:
		return "", fmt.Errorf("there are several %s processors; choose one of %s with --processor", metadata.Type, listed)
	}
	return ids[0], nil
}

// expandSection resolves the references in one section only, because the rest of the
// file may need secrets and providers that only the gateway has.
func (l *loader) expandSection(ctx context.Context, section any) (*confmap.Conf, error) {
	const key = "section"
	text, err := json.Marshal(map[string]any{key: section})
	if err != nil {
		return nil, err
	}
	files := confmap.NewProviderFactory(func(settings confmap.ProviderSettings) confmap.Provider {
		return recordingProvider{fileprovider.NewFactory().Create(settings), l}
	})
	resolver, err := confmap.NewResolver(confmap.ResolverSettings{
		URIs:              []string{"yaml:" + string(text)},
		ProviderFactories: []confmap.ProviderFactory{yamlprovider.NewFactory(), envprovider.NewFactory(), files},
		DefaultScheme:     "env",
		ProviderSettings:  confmap.ProviderSettings{Logger: l.logger},
	})
	if err != nil {
		return nil, err
	}
	conf, err := resolver.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	return conf.Sub(key)
}
