package api

import (
	"context"
	"net/http"

	"github.com/berth/berth/internal/gateway"
)

const partName = "api_server"

// NewGatewayPart serves the API from a gateway, if API_SERVER_ENABLED is set.
func NewGatewayPart(version string) gateway.Part {
	return gateway.Part{Name: partName, Start: func(ctx context.Context, g *gateway.Gateway) (func() error, error) {
		return startServer(ctx, g, version)
	}}
}

func startServer(ctx context.Context, g *gateway.Gateway, version string) (run func() error, err error) {
	c, _ := g.Config()
	if on, err := isEnabled(c); !on {
		return nil, err
	}
	if _, err := getAPIKey(c); err != nil {
		return nil, err
	}
	listener, err := openListener(c)
	if err != nil {
		return nil, err
	}
	address := "http://" + listener.Addr().String()
	g.RecordAddress(partName, address)
	g.Log.Info("the API is listening", "address", address)

	routes := New(Options{Home: g.Home, Log: g.Log})
	getKey := func() string {
		c, _ := g.Config()
		key, _ := getAPIKey(c)
		return key
	}
	keyed := routes.NewKeyedHandler(version, getKey)
	withPreviews := routes.RoutePreviews(keyed)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if getKey() == "" { // the API has been turned off
			keyed.ServeHTTP(w, r)
			return
		}
		withPreviews.ServeHTTP(w, r)
	})
	unregister := routes.RegisterForPreviews(listener.Addr())
	return func() error {
		defer routes.Close()
		defer unregister()
		stopped := make(chan error, 1)
		go func() { stopped <- routes.Serve(ctx, listener, handler) }()
		for {
			c, reloaded := g.Config()
			_, fault := getAPIKey(c)
			g.ReportStatus(partName, fault)
			select {
			case err := <-stopped:
				return err
			case <-reloaded:
			}
		}
	}, nil
}
