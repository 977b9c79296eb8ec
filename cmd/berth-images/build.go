package main

import (
	"os"

	"github.com/berth/berth/internal/image/build/copier"
	"github.com/berth/berth/internal/image/build/dockerfile"
	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/snapshot/layer"
)

func init() {
	subcommands[plan.OperationPlan] = func() error { return dockerfile.Serve(os.Stdin, os.Stdout) }
	addOperation(plan.OperationRead, func(request plan.ReadRequest) (string, error) { return copier.Read(request, os.Stdout) })
	addOperation(plan.OperationWrite, func(request plan.WriteRequest) (plan.WriteResult, error) { return copier.Write(request, os.Stdin) })
	addOperation(plan.OperationResolve, copier.ResolvePaths)
	addOperation(plan.OperationClean, copier.RemoveMountPoints)
}

// addOperation adds a subcommand that answers layer.Store.Run.
func addOperation[Request, Result any](name string, operation func(Request) (Result, error)) {
	subcommands[name] = func() error { return layer.Serve(layer.NewHandler(operation)) }
}
