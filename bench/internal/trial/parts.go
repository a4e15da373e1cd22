package trial

import "context"

func measureTotalCPU(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	result, err := t.measureWithProfile(func() error {
		if err := p.sendUntil(ctx, t.Spans); err != nil {
			return err
		}
		return p.delivered.WaitFor(p.input.Sent.Checksum())
	})
	if err != nil {
		return result, err
	}
	reported, err := p.readGauges(ctx)
	if err != nil {
		return result, err
	}
	result.Spans, result.Releases = p.sentCount(), reported.releases
	return result, p.flush(ctx, p.input.Sent.Checksum())
}
