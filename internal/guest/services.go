package guest

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/guest/capture"
	"github.com/berth/berth/internal/guest/code"
	"github.com/berth/berth/internal/guest/files"
	"github.com/berth/berth/internal/guest/jobs"
	"github.com/berth/berth/internal/guest/mirror"
	"github.com/berth/berth/internal/guest/ports"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/guest/terminal"
	"github.com/berth/berth/internal/wire"
)

// The directories of jobs and code contexts in Options.State.
const (
	jobDirName     = "jobs"
	serviceDirName = "services"
	contextDirName = "contexts"
)

// services are the parts that need the sandbox's user and environment, and so wait for Boot.
type services struct {
	handlers wire.Handlers
	shells   *shell.Manager
	jobs     *jobs.Manager
	// deleteTemporaryCopies is called when the guest stops.
	deleteTemporaryCopies func() error
}

func (s *server) newServices(req wire.BootRequest, user account, env []string, cwd string) *services {
	h := wire.Handlers{}
	shells := shell.NewManager(shell.Config{
		Procs: s.procs, Gate: s.gate, Limits: proc.WatchLimits(s.Cgroup, s.memoryMonitor), Vars: &s.vars,
		Outputs: capture.Store{Dir: filepath.Join(s.State, "output"), Gate: s.gate, Vars: &s.vars},
		Scratch: s.Scratch, Dir: filepath.Join(s.State, "shells"),
		Env: env, Cwd: cwd, Bashrc: req.Bashrc, InitFiles: req.InitFiles,
	})
	s.memoryMonitor.Start(shells.IdlePIDs)
	wire.Exec.Handle(h, s.proxy.WithNotices(shells.Exec))
	jobConfig := jobs.Config{
		Shells: shells, Dir: filepath.Join(s.State, jobDirName), ServiceDir: filepath.Join(s.State, serviceDirName),
		Context: s.ctx, WaitUntilReleased: s.usage.waitUntilReleased, WatchRefusals: s.proxy.WatchRefusals,
	}
	if s.IsUserGuest {
		jobConfig.User = user.formatLabel()
	}
	jobManager := jobs.Register(h, jobConfig)
	code.Register(h, code.Config{Shells: shells, Dir: filepath.Join(s.State, contextDirName), WatchRefusals: s.proxy.WatchRefusals})
	terminal.Register(h, shells)
	files.Register(h, files.Config{
		Gate: s.gate, Vars: &s.vars, WorkingDir: shells.WorkingDir, Env: env, Spool: s.State, LookUpOwner: lookUpOwner,
	})
	wire.Dial.Handle(h, ports.Dial)
	ports.RegisterSockets(h, s.Scratch)
	wire.Spawn.Handle(h, s.handleSpawn)
	deleteTemporaryCopies := mirror.Register(h, s.gate, cmp.Or(req.Home, os.Getenv("HOME"), "/"), filepath.Join(s.State, "mirror-journal"))
	s.routeByUser(h)
	if s.users.template != nil {
		s.routeJobs(h, jobManager)
	}
	maps.Copy(h, s.newSessionHandlers())
	return &services{handlers: h, shells: shells, jobs: jobManager, deleteTemporaryCopies: deleteTemporaryCopies}
}

// startJobServices starts the jobs with restart, of every user.
func (s *server) startJobServices(booted *services) {
	booted.jobs.StartServices()
	for _, user := range s.listUsersWithFiles(serviceDirName) {
		go s.startUserServices(user)
	}
}

// hasJobServices reports whether any user has a job with restart.
func (s *server) hasJobServices() bool {
	return len(jobs.ListServiceIDs(filepath.Join(s.State, serviceDirName))) > 0 || len(s.listUsersWithFiles(serviceDirName)) > 0
}

// lookUpOwner is files.Config.LookUpOwner.
func lookUpOwner(spec string) (uid, gid int, err error) {
	owner, err := lookUpAccount(spec)
	if err != nil {
		return 0, 0, wire.Errorf(wire.Invalid, "%v", err)
	}
	return owner.uid, owner.gid, nil
}
