package htmlreport

import (
	"encoding/base64"
	"encoding/json/v2"
	"errors"
	"html/template"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// encodePayload encodes value as base64 of gzipped JSON, which has no character that could end an HTML element.
func encodePayload(value any) (template.HTML, error) {
	var text strings.Builder
	encoded := base64.NewEncoder(base64.StdEncoding, &text)
	compressed := gzip.NewWriter(encoded)
	err := errors.Join(json.MarshalWrite(compressed, value, json.Deterministic(true)), compressed.Close(), encoded.Close())
	return template.HTML(text.String()), err
}
