package main

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// router is the part of Modal that runs beside a sandbox.
type router struct {
	pb.UnimplementedTaskCommandRouterServer
	// execs holds a *process by its ID.
	execs sync.Map
}

type process struct {
	stdin          io.WriteCloser
	written        uint64
	stdout, stderr *os.File
	code           func() int32
}

func (r *router) findProcess(id string) (*process, error) {
	if p, found := r.execs.Load(id); found {
		return p.(*process), nil
	}
	return nil, status.Error(codes.NotFound, "no exec "+id)
}

func (r *router) TaskExecStart(_ context.Context, req *pb.TaskExecStartRequest) (*pb.TaskExecStartResponse, error) {
	cmd := newExecCommand(req.GetTaskId(), req.GetCommandArgs()...)
	stdin, err1 := cmd.StdinPipe()
	stdout, out, err2 := os.Pipe()
	stderr, stderrWriter, err3 := os.Pipe()
	cmd.Stdout = out
	cmd.Stderr = stderrWriter
	if err := errors.Join(err1, err2, err3, cmd.Start(), out.Close(), stderrWriter.Close()); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	p := &process{stdin: stdin, stdout: stdout, stderr: stderr, code: sync.OnceValue(func() int32 {
		_ = cmd.Wait()
		return int32(cmd.ProcessState.ExitCode())
	})}
	go p.code()
	r.execs.Store(req.GetExecId(), p)
	return &pb.TaskExecStartResponse{}, nil
}

func (r *router) TaskExecStdinWrite(_ context.Context, req *pb.TaskExecStdinWriteRequest) (*pb.TaskExecStdinWriteResponse, error) {
	p, err := r.findProcess(req.GetExecId())
	if err != nil {
		return nil, err
	}
	if req.GetOffset() != p.written {
		return nil, status.Error(codes.InvalidArgument, "wrong offset")
	}
	p.written += uint64(len(req.GetData()))
	if _, err = p.stdin.Write(req.GetData()); req.GetEof() {
		err = p.stdin.Close()
	}
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return &pb.TaskExecStdinWriteResponse{}, nil
}

func (r *router) TaskExecStdioRead(req *pb.TaskExecStdioReadRequest, stream grpc.ServerStreamingServer[pb.TaskExecStdioReadResponse]) error {
	p, err := r.findProcess(req.GetExecId())
	if err != nil {
		return err
	}
	from := p.stdout
	if req.GetFileDescriptor() == pb.TaskExecStdioFileDescriptor_TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDERR {
		from = p.stderr
	}
	defer func() { _ = from.Close() }()
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		if err != nil {
			return nil
		}
		if err := stream.Send(pb.TaskExecStdioReadResponse_builder{Data: append([]byte(nil), buf[:n]...)}.Build()); err != nil {
			return err
		}
	}
}

func (r *router) TaskExecWait(_ context.Context, req *pb.TaskExecWaitRequest) (*pb.TaskExecWaitResponse, error) {
	p, err := r.findProcess(req.GetExecId())
	if err != nil {
		return nil, err
	}
	return pb.TaskExecWaitResponse_builder{Code: new(p.code())}.Build(), nil
}

func (*router) TaskSnapshotFilesystem(_ context.Context, req *pb.TaskSnapshotFilesystemRequest) (*pb.TaskSnapshotFilesystemResponse, error) {
	if req.GetTtlSeconds() != -1 {
		return nil, status.Error(codes.InvalidArgument, "a snapshot that expires would lose the sandbox's files")
	}
	name, err := commitContainer(req.GetTaskId())
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return pb.TaskSnapshotFilesystemResponse_builder{ImageId: "im-" + name}.Build(), nil
}
