package guest

import (
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/berth/berth/internal/guest/jobs"
	"github.com/berth/berth/internal/wire"
)

// jobRouter presents the jobs of all users to the host as one set.
type jobRouter struct {
	server *server
	local  *jobs.Manager
	// startMu is held while a job with a key starts, so that two users cannot take the same key.
	startMu sync.Mutex
}

// jobMatch is a job and its user's guest, which is nil for the sandbox's own user.
type jobMatch struct {
	job   wire.Job
	guest *userGuest
}

// routeJobs wraps the job methods in handlers.
func (s *server) routeJobs(handlers wire.Handlers, local *jobs.Manager) {
	router := &jobRouter{server: s, local: local}
	for _, method := range []string{
		string(wire.JobGet), string(wire.JobLog), string(wire.JobWait), string(wire.JobWrite), string(wire.JobCloseInput), string(wire.JobKill),
		string(wire.JobStream), string(wire.JobSignal), string(wire.JobResize), string(wire.JobProgram),
	} {
		handlers[method] = router.routeByReference(method, handlers[method])
	}
	handlers[string(wire.JobList)] = router.mergeLists(handlers[string(wire.JobList)])
	handlers[string(wire.JobStart)] = router.checkKey(handlers[string(wire.JobStart)])
}

// listGuests returns the guests of the other users that may have jobs, if the caller may see them.
func (r *jobRouter) listGuests(stream *wire.Stream) (guests []*userGuest, err error) {
	if !hasPrivilegedPeer(stream.Conn()) {
		return nil, nil
	}
	guests = r.server.users.listGuests() // an ephemeral job has no files
	guests = slices.DeleteFunc(guests, func(guest *userGuest) bool { return guest.conn.Err() != nil })
	for _, user := range r.server.listUsersWithFiles(jobDirName) {
		guest, startErr := r.server.ensureUserGuest(user)
		if startErr == nil && !slices.Contains(guests, guest) {
			guests = append(guests, guest)
		}
		err = errors.Join(err, startErr)
	}
	return guests, err
}

// findJob returns the job of any user that request names, or nil. A user whose guest fails is an error only if no job matches.
func (r *jobRouter) findJob(stream *wire.Stream, request []byte) (*jobMatch, error) {
	var ref wire.JobRef
	if json.Unmarshal(request, &ref) != nil || ref == (wire.JobRef{}) {
		return nil, nil // the local handler answers
	}
	guests, err := r.listGuests(stream)
	if len(guests) == 0 && err == nil {
		return nil, nil
	}
	var matches []jobMatch
	for _, guest := range append(guests, nil) {
		var job wire.Job
		var findErr error
		if guest == nil {
			job, findErr = r.local.GetJob(ref)
		} else {
			job, findErr = callUserGuest(r.server.ctx, guest, wire.JobGet, ref)
		}
		switch {
		case findErr == nil:
			matches = append(matches, jobMatch{job, guest})
		case errors.Is(findErr, wire.Invalid):
			return nil, findErr
		case !errors.Is(findErr, wire.NotFound):
			err = errors.Join(err, findErr)
		}
	}
	switch {
	case len(matches) == 0:
		return nil, err
	case len(matches) == 1 || ref.IsSelector() || ref.Key != "":
		return new(slices.MaxFunc(matches, func(a, b jobMatch) int { return a.job.Started.Compare(b.job.Started) })), nil
	}
	return nil, jobs.NewAmbiguousIDError(ref.ID, matches[0].job.ID, matches[1].job.ID)
}

func (r *jobRouter) routeByReference(method string, local handler) handler {
	return func(stream *wire.Stream, request []byte) (any, error) {
		match, err := r.findJob(stream, request)
		switch {
		case err != nil:
			return nil, err
		case match == nil || match.guest == nil:
			return local(stream, request)
		}
		return match.guest.forwardCall(stream, method, request)
	}
}

func (r *jobRouter) mergeLists(local handler) handler {
	return func(stream *wire.Stream, request []byte) (any, error) {
		result, err := local(stream, request)
		all, isList := result.([]wire.Job)
		if err != nil || !isList {
			return result, err
		}
		guests, err := r.listGuests(stream)
		if err != nil || len(guests) == 0 {
			return all, err
		}
		for _, guest := range guests {
			listed, err := callUserGuest(r.server.ctx, guest, wire.JobList, wire.None{})
			if err != nil {
				return nil, err
			}
			all = append(all, listed...)
		}
		slices.SortStableFunc(all, func(a, b wire.Job) int { return a.Started.Compare(b.Started) })
		return all, nil
	}
}

// checkKey answers a start with the job of any user that has its key.
func (r *jobRouter) checkKey(start handler) handler {
	return func(stream *wire.Stream, request []byte) (any, error) {
		var ref wire.JobRef
		if json.Unmarshal(request, &ref) != nil || ref.Key == "" {
			return start(stream, request)
		}
		r.startMu.Lock()
		defer r.startMu.Unlock()
		match, err := r.findJob(stream, request)
		switch {
		case err != nil:
			return nil, err
		case match != nil && jobs.HoldsKey(match.job):
			return wire.JobStartResult{Job: match.job, Found: true}, nil
		}
		return start(stream, request)
	}
}
