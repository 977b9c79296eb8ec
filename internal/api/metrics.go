package api

import (
	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

type sampleList struct {
	Samples []manager.Sample `json:"samples" doc:"Oldest first. Sampling starts at the first request, and ends five minutes after the last."`
}

type sampleQuery struct {
	Limit int `query:"limit" doc:"Only the last so many samples."`
}

func getMetrics(c *call, _ *berth.Sandbox, in sampleQuery) (sampleList, error) {
	if in.Limit < 0 {
		return sampleList{}, newInvalidError("limit is %d, and cannot be negative", in.Limit)
	}
	samples, err := c.manager.ReadMetrics(c.ctx, parseAddress(c.r))
	if in.Limit > 0 {
		samples = samples[max(0, len(samples)-in.Limit):]
	}
	return sampleList{samples}, err
}
