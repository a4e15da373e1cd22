package main

import (
	"errors"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	validator "github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/collectorconfig"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

// settingsFlags holds the flags that locate the processor's configuration.
type settingsFlags struct {
	configs   []string
	processor string
}

func (f *settingsFlags) addFlags(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.configs, "config", nil, "read the processor's settings from a Collector's YAML `file`; repeat to merge")
	command.Flags().StringVar(&f.processor, "processor", "", "the processor's `id`, such as gen_ai_validator/strict, if --config has several")
}

// loadConfig returns the settings, and the files that they come from. It fails if its own flags are invalid, or
// if there are problems with the command's other flags.
func (f *settingsFlags) loadConfig(console *console, problems setting.Problems) (*validator.Config, []string, error) {
	if f.processor != "" && len(f.configs) == 0 {
		problems.Addf("--processor", "needs --config")
	}
	if len(problems) > 0 {
		return nil, nil, errors.Join(problems...)
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	logger := zap.New(zapcore.NewCore(encoder, zapcore.AddSync(console), zap.WarnLevel))
	config, files, err := collectorconfig.Load(console.command.Context(), f.configs, f.processor, logger)
	if err != nil {
		return nil, nil, err
	}
	return config, append(files, config.Evaluation.Prices.File), nil
}
