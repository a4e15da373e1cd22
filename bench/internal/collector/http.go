package collector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// newHTTPExporter returns an exportFunc for OTLP/HTTP. It retries while the Collector answers 503.
func newHTTPExporter(endpoint string, connectionCount int) exportFunc {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connectionCount}}
	return func(ctx context.Context, request []byte) error {
		for {
			status, err := postTraces(ctx, client, endpoint, request)
			switch {
			case status == http.StatusServiceUnavailable:
				time.Sleep(retryInterval)
			case err == nil && status != http.StatusOK:
				return fmt.Errorf("the Collector answered with the status %d", status)
			default:
				return err
			}
		}
	}
}

func postTraces(ctx context.Context, client *http.Client, endpoint string, body []byte) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+endpoint+"/v1/traces", bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	// A connection is reused only once its response has been read.
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, errors.Join(err, response.Body.Close())
}
