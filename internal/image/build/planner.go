package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/berth/berth/internal/image/build/plan"
)

// createPlan has the berth-images program evaluate the Dockerfile, and pulls the images that it requests.
func (b *builder) createPlan(ctx context.Context) (*plan.Plan, error) {
	program, err := b.Host.ImagesProgram(ctx)
	if err != nil {
		return nil, err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, plan.OperationPlan)
	cmd.Env = []string{}
	cmd.Stderr = &stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the Dockerfile parser: %w", err)
	}
	message, exchangeErr := b.exchangeMessages(ctx, input, output)
	_ = input.Close()
	switch waitErr := cmd.Wait(); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case exchangeErr != nil:
		return nil, fmt.Errorf("the Dockerfile parser failed: %w %.500s", errors.Join(exchangeErr, waitErr), stderr.String())
	case message.Error != nil:
		return nil, &Error{File: message.Error.FileName, Line: message.Error.Line, Err: errors.New(message.Error.Message)}
	}
	return message.Plan, nil
}

// exchangeMessages sends the request, answers each request for an image, and returns the last message.
func (b *builder) exchangeMessages(ctx context.Context, input io.Writer, output io.Reader) (plan.Message, error) {
	encoder := json.NewEncoder(input)
	decoder := json.NewDecoder(output)
	var outgoing any = plan.Request{
		FileName: b.context.dockerfileName, Dockerfile: b.context.dockerfile, Target: b.request.Target, Args: b.request.Args,
	}
	for {
		var message plan.Message
		if err := encoder.Encode(outgoing); err != nil {
			return message, err
		}
		if err := decoder.Decode(&message); err != nil || message.Image == "" {
			return message, err
		}
		config, err := b.loadImage(ctx, message.Image)
		outgoing = plan.ImageReply{Config: config}
		if err != nil {
			outgoing = plan.ImageReply{Error: err.Error()}
		}
	}
}
