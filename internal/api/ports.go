package api

import (
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/preview"
	"github.com/berth/berth/internal/wire"
)

func listPortRoutes() []route {
	const sandbox = "/sandboxes/{task}"
	return []route{
		newRoute("GET "+sandbox+"/ports", "listPorts", "List the TCP ports that a sandbox listens on, without starting it",
			withSandbox(listPorts)),
		newRoute("GET "+sandbox+"/ports/{port}/tunnel", "openTunnel", "With Upgrade: tcp, join the connection to a port",
			withSandbox(openTunnel)).
			withStatus(http.StatusSwitchingProtocols).withDescription("Send Connection: Upgrade too. The tunnel supports half-close."),
		newRoute("POST "+sandbox+"/previews", "createPreview", "Create a link to a port, on an origin of its own", withSandbox(createPreview)).
			withCreatedStatus(),
		newRoute("DELETE "+sandbox+"/previews", "revokePreviews", "Revoke all of a sandbox's preview links", withSandbox(revokePreviews)),
	}
}

type portList struct {
	Ports []berth.Port `json:"ports"`
}

func listPorts(c *call, s *berth.Sandbox, _ none) (portList, error) {
	ports, err := s.ListPorts(c.ctx)
	return portList{ensureNonNil(ports)}, err
}

func openTunnel(c *call, s *berth.Sandbox, _ none) (writtenResponse, error) {
	const protocol = "tcp"
	port, err := strconv.Atoi(c.r.PathValue("port"))
	if err != nil {
		return writtenResponse{}, newInvalidError("the port must be a number from 1 to 65535, not %.20q", c.r.PathValue("port"))
	}
	if !c.requestsUpgrade(protocol) {
		return writtenResponse{}, newInvalidError("this route needs the headers `Connection: Upgrade` and `Upgrade: %s`", protocol)
	}
	remote, err := s.Dial(c.ctx, port)
	if err != nil {
		return writtenResponse{}, err
	}
	defer func() { _ = remote.Close() }()
	local, err := c.upgradeConnection(protocol)
	if err != nil {
		return writtenResponse{}, err
	}
	wire.Hangup(local.conn, wire.JoinConnections(local, remote.(wire.Duplex)))
	return writtenResponse{}, nil
}

type newPreview struct {
	Port       int     `json:"port" required:"true"`
	TTLSeconds float64 `json:"ttl_seconds" doc:"How long the link is valid: 24 hours by default, 365 days at most."`
}

func createPreview(c *call, s *berth.Sandbox, in newPreview) (preview.Link, error) {
	ttl, err := parseSeconds("ttl_seconds", in.TTLSeconds)
	if err != nil {
		return preview.Link{}, err
	}
	base, err := c.findPreviewBase()
	if err != nil {
		return preview.Link{}, err
	}
	return preview.CreateLink(c.Home, s, base, in.Port, ttl)
}

func revokePreviews(c *call, s *berth.Sandbox, _ none) (none, error) {
	return none{}, preview.RevokeLinks(c.Home, s)
}

// findPreviewBase returns the URL whose subdomains lead the caller to this server. The port is the caller's, which may be a forwarded one.
func (c *call) findPreviewBase() (*url.URL, error) {
	if c.IsPrivate {
		return c.startPreviewServer()
	}
	settings, err := config.Load(c.Home)
	if err != nil {
		return nil, err
	}
	if base, err := preview.LookupBaseURL(settings); base != nil || err != nil {
		return base, err
	}
	if !isLoopbackHost(c.r.Host) {
		return nil, config.Errorf(preview.URLVariable, "a preview beyond loopback needs it: a URL whose subdomains lead to this server")
	}
	return preview.FormatLocalURL((&url.URL{Host: c.r.Host}).Port()), nil
}

// listenForPreviews serves only previews on a free loopback port, until the server drains. A private server has no other port.
func (s *Server) listenForPreviews() (*url.URL, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	go func() { _ = s.serveUntilDone(s.closing, listener, s.RoutePreviews(http.NotFoundHandler())) }()
	return preview.FormatLocalURL(strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), nil
}

// RoutePreviews serves the previews of the server's profile, and passes every other request to next.
func (s *Server) RoutePreviews(next http.Handler) http.Handler {
	return preview.Router{Root: s.Home.Root, Next: next, FindManager: func(profile string) *manager.Manager {
		if profile != s.Home.Profile {
			return nil
		}
		return s.manager
	}}
}
