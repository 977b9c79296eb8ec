package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"log"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/emptypb"
)

// exitImage starts the ID of an exit snapshot, which is the ended container itself.
const exitImage = "im-exit-"

type modalSandbox struct {
	name         string
	exitSnapshot bool
	ended        chan struct{}
}

// modal is the control plane. An image's ID holds its name in Docker, and a task's ID is its sandbox's.
type modal struct {
	pb.UnimplementedModalClientServer
	address string
	// sandboxes holds a *modalSandbox by ID, and running an ID by name.
	sandboxes, running sync.Map
}

func serveModal(listener net.Listener) {
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if strings.Contains(info.FullMethod, "ModalClient") && !slices.Contains(metadata.ValueFromIncomingContext(ctx, "x-modal-token-secret"), secret) {
			return nil, status.Error(codes.Unauthenticated, "Token not found")
		}
		return handle(ctx, req)
	}))
	pb.RegisterModalClientServer(server, &modal{address: listener.Addr().String()})
	pb.RegisterTaskCommandRouterServer(server, &router{})
	log.Fatal(server.Serve(listener))
}

func newJWT() string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(time.Hour).Unix())) + ".e30"
}

func (m *modal) findSandbox(id string) (*modalSandbox, error) {
	if sb, found := m.sandboxes.Load(id); found {
		return sb.(*modalSandbox), nil
	}
	return nil, status.Error(codes.NotFound, "no sandbox "+id)
}

func (*modal) AuthTokenGet(context.Context, *pb.AuthTokenGetRequest) (*pb.AuthTokenGetResponse, error) {
	return pb.AuthTokenGetResponse_builder{Token: newJWT()}.Build(), nil
}

func (*modal) AppGetOrCreate(_ context.Context, req *pb.AppGetOrCreateRequest) (*pb.AppGetOrCreateResponse, error) {
	return pb.AppGetOrCreateResponse_builder{AppId: "ap-" + req.GetAppName()}.Build(), nil
}

func (*modal) EnvironmentGetOrCreate(context.Context, *pb.EnvironmentGetOrCreateRequest) (*pb.EnvironmentGetOrCreateResponse, error) {
	settings := pb.EnvironmentSettings_builder{ImageBuilderVersion: "2025.06"}.Build()
	return pb.EnvironmentGetOrCreateResponse_builder{EnvironmentId: "en-main", Metadata: pb.EnvironmentMetadata_builder{Name: "main", Settings: settings}.Build()}.Build(), nil
}

func (*modal) ImageGetOrCreate(_ context.Context, req *pb.ImageGetOrCreateRequest) (*pb.ImageGetOrCreateResponse, error) {
	id := "im-" + parseBaseImage(req.GetImage().GetDockerfileCommands()[0])
	if bases := req.GetImage().GetBaseImages(); len(bases) > 0 {
		id = bases[0].GetImageId()
	}
	result := pb.GenericResult_builder{Status: pb.GenericResult_GENERIC_STATUS_SUCCESS}
	if _, err := runDocker("image", "inspect", id[len("im-"):]); err != nil {
		result.Status = pb.GenericResult_GENERIC_STATUS_FAILURE
		result.Exception = err.Error()
	}
	return pb.ImageGetOrCreateResponse_builder{ImageId: id, Result: result.Build()}.Build(), nil
}

// runImageCommand runs a verb of docker on what stands for an image.
func runImageCommand(verb, id string) error {
	kind := "image"
	name := strings.TrimPrefix(id, "im-")
	if container, isExit := strings.CutPrefix(id, exitImage); isExit {
		kind = "container"
		name = container
	}
	if _, err := runDocker(kind, verb, name); err != nil {
		return status.Error(codes.NotFound, err.Error())
	}
	return nil
}

func (*modal) ImageFromId(_ context.Context, req *pb.ImageFromIdRequest) (*pb.ImageFromIdResponse, error) {
	return pb.ImageFromIdResponse_builder{ImageId: req.GetImageId()}.Build(), runImageCommand("inspect", req.GetImageId())
}

func (*modal) ImageDelete(_ context.Context, req *pb.ImageDeleteRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, runImageCommand("rm", req.GetImageId())
}

func commitContainer(container string) (string, error) {
	name := newID("berth-test/cloudsim:")
	_, err := runDocker("commit", "--pause=false", container, name)
	return name, err
}

func (m *modal) SandboxCreateV2(_ context.Context, req *pb.SandboxCreateV2Request) (_ *pb.SandboxCreateV2Response, err error) {
	id := newID("sb-")
	d := req.GetDefinition()
	sb := &modalSandbox{d.GetName(), d.GetExperimentalOptionsV2()["enable_exit_snapshot"] == "true", make(chan struct{})}
	if d.GetNetworkAccess().GetNetworkAccessType() == pb.NetworkAccess_ALLOWLIST {
		return nil, status.Error(codes.InvalidArgument, "the stand-in rejects the deprecated allowlist fields; use an outbound policy")
	}
	if _, taken := m.running.Load(sb.name); taken {
		return nil, status.Error(codes.AlreadyExists, "the name is taken")
	}
	image := strings.TrimPrefix(d.GetImageId(), "im-")
	if container, isExit := strings.CutPrefix(d.GetImageId(), exitImage); isExit {
		image, err = commitContainer(container)
	}
	if request, _ := protojson.Marshal(d); err == nil {
		err = launchContainer(id, image, d.GetEntrypointArgs(), int(d.GetResources().GetMemoryMbMax()), request)
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	m.sandboxes.Store(id, sb)
	m.running.Store(sb.name, id)
	go func() {
		_, _ = runDocker("wait", id)
		m.running.CompareAndDelete(sb.name, id)
		close(sb.ended)
	}()
	return pb.SandboxCreateV2Response_builder{SandboxId: id, TaskId: id}.Build(), nil
}

func (m *modal) SandboxGetFromNameV2(_ context.Context, req *pb.SandboxGetFromNameRequest) (*pb.SandboxGetFromNameResponse, error) {
	if id, found := m.running.Load(req.GetSandboxName()); found {
		return pb.SandboxGetFromNameResponse_builder{SandboxId: id.(string)}.Build(), nil
	}
	return nil, status.Error(codes.NotFound, "no such sandbox")
}

func (*modal) SandboxGetFromName(context.Context, *pb.SandboxGetFromNameRequest) (*pb.SandboxGetFromNameResponse, error) {
	return nil, status.Error(codes.NotFound, "no such sandbox")
}

func (*modal) SandboxGetTaskIdV2(_ context.Context, req *pb.SandboxGetTaskIdRequest) (*pb.SandboxGetTaskIdResponse, error) {
	return pb.SandboxGetTaskIdResponse_builder{TaskId: new(req.GetSandboxId())}.Build(), nil
}

func (m *modal) SandboxGetCommandRouterAccess(context.Context, *pb.SandboxGetCommandRouterAccessRequest) (*pb.SandboxGetCommandRouterAccessResponse, error) {
	// The SDK insists on https, and does without TLS when the control plane is on loopback.
	return pb.SandboxGetCommandRouterAccessResponse_builder{Jwt: newJWT(), Url: "https://" + m.address}.Build(), nil
}

func (m *modal) SandboxTerminateV2(_ context.Context, req *pb.SandboxTerminateRequest) (*pb.SandboxTerminateResponse, error) {
	_, err := m.findSandbox(req.GetSandboxId())
	if err == nil {
		_, _ = runDocker("kill", req.GetSandboxId())
	}
	return &pb.SandboxTerminateResponse{}, err
}

func (m *modal) SandboxWaitV2(_ context.Context, req *pb.SandboxWaitRequest) (*pb.SandboxWaitResponse, error) {
	sb, err := m.findSandbox(req.GetSandboxId())
	if err != nil {
		return nil, err
	}
	select {
	case <-sb.ended:
		return pb.SandboxWaitResponse_builder{Result: pb.GenericResult_builder{Status: pb.GenericResult_GENERIC_STATUS_TERMINATED}.Build()}.Build(), nil
	case <-time.After(time.Duration(req.GetTimeout() * float32(time.Second))):
		return &pb.SandboxWaitResponse{}, nil
	}
}

func (m *modal) SandboxGetExitSnapshotV2(_ context.Context, req *pb.SandboxGetExitSnapshotRequest) (*pb.SandboxGetExitSnapshotResponse, error) {
	sb, err := m.findSandbox(req.GetSandboxId())
	if err != nil {
		return nil, err
	}
	if !sb.exitSnapshot {
		return nil, status.Error(codes.InvalidArgument, "exit snapshots are not enabled")
	}
	<-sb.ended
	return pb.SandboxGetExitSnapshotResponse_builder{Success: pb.SandboxGetExitSnapshotResponse_Success_builder{ImageId: exitImage + req.GetSandboxId()}.Build()}.Build(), nil
}
