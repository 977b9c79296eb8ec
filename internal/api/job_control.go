package api

import (
	"errors"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func listJobControlRoutes() []route {
	const job = "/sandboxes/{task}/jobs/{job}"
	return []route{
		newRoute("GET "+job+"/output", "streamJob", "Stream what a job writes from this moment on, masked", withSandbox(streamJob)).
			streamsOutput(map[string]any{"start": berth.Job{}, "stdout": output{}, "stderr": output{}, "exit": berth.Job{}}),
		newRoute("POST "+job+"/signal", "signalJob", "Send a signal to a job's own process", withSandbox(signalJob)),
		newRoute("POST "+job+"/resize", "resizeJob", "Change the size of a job's terminal", withSandbox(resizeJob)),
	}
}

type outputQuery struct {
	Encoding encoding `query:"encoding" enum:"utf-8,base64"`
}

func streamJob(c *call, s *berth.Sandbox, in outputQuery) (writtenResponse, error) {
	if err := in.Encoding.check(); err != nil {
		return writtenResponse{}, err
	}
	jobStream, err := s.StreamJob(c.newDrainContext(), c.getJobID(), berth.StreamOptions{Mask: true})
	if err != nil {
		return writtenResponse{}, err
	}
	defer func() { _ = jobStream.Close() }()
	events := c.newOutputStream()
	if err := events.send("start", -1, jobStream.Job); err != nil {
		return writtenResponse{}, events.end(err)
	}
	stdout := events.newOutputWriter("stdout", in.Encoding)
	stderr := events.newOutputWriter("stderr", in.Encoding)
	job, err := jobStream.Copy(stdout, stderr)
	if err == nil {
		err = errors.Join(stdout.Flush(), stderr.Flush(), events.send("exit", -1, job))
	}
	return writtenResponse{}, events.end(err)
}

type jobSignal struct {
	Signal string `json:"signal" required:"true" doc:"A name such as SIGINT."`
}

func signalJob(c *call, s *berth.Sandbox, in jobSignal) (berth.Job, error) {
	signal, err := manager.ParseSignal(in.Signal)
	if err != nil {
		return berth.Job{}, err
	}
	return s.SignalJob(c.ctx, c.getJobID(), signal)
}

type jobSize struct {
	Rows int `json:"rows" required:"true"`
	Cols int `json:"cols" required:"true"`
}

func resizeJob(c *call, s *berth.Sandbox, in jobSize) (none, error) {
	if in.Rows < 1 || in.Cols < 1 {
		return none{}, newInvalidError("rows and cols are %d and %d, and must be positive", in.Rows, in.Cols)
	}
	return none{}, s.ResizeJob(c.ctx, c.getJobID(), in.Rows, in.Cols)
}
