package scenarios

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

// killGatewaysRandomly keeps a gateway of each profile running, and kills one at random, until done is closed.
func (o *boardFixture) killGatewaysRandomly(profiles []string, longest time.Duration, done <-chan struct{}) (kills int) {
	random := rand.New(rand.NewPCG(1, 2))
	var gateways []process
	for _, profile := range profiles {
		gateways = append(gateways, o.launchGateway(profile))
	}
	for ; ; kills++ {
		select {
		case <-done:
			return kills
		case <-time.After(time.Duration(random.Int64N(int64(longest)))):
		}
		i := random.IntN(len(gateways))
		gateways[i].kill()
		gateways[i] = o.launchGateway(profiles[i])
	}
}

// waitUntilSettled gives up once a minute has passed without an event.
func (o *boardFixture) waitUntilSettled() bool {
	for last := int64(-1); ; {
		ctx, cancel := context.WithTimeout(o.t.Context(), time.Minute)
		err := o.board.WaitUntil(ctx, func(tx *kanban.Tx) (bool, error) { return tx.IsQuiescent(nil, nil), nil })
		cancel()
		event, _ := o.board.LastEvent(o.t.Context())
		if err == nil || event == last {
			return err == nil
		}
		last = event
	}
}

// describePendingWork describes the runs that a dispatcher should be reconciling, and the tasks that it should start.
func (o *boardFixture) describePendingWork() string {
	text := o.kanban("list", "--status=ready") + "\n" + o.OK("ls", "--all")
	testbed.Must(o.t, o.board.View(o.t.Context(), func(tx *kanban.Tx) error {
		for _, id := range tx.ListUnreconciled() {
			text += fmt.Sprintf("%+v\n", tx.ListRuns(id))
		}
		return nil
	}))
	return text
}

func TestCreatesSurviveKilledDispatchers(t *testing.T) {
	// The dispatcher writes to each task, and can start none: the profile has no worker.
	o := newTargetFixture(t, "local", "kanban.default_assignee", "default")
	var acknowledged [8][]string
	var creators sync.WaitGroup
	for i := range acknowledged {
		creators.Go(func() {
			for n := range 100 {
				out := o.Berth("kanban", "create", fmt.Sprint(i, ".", n))
				if out.Code != 0 {
					t.Errorf("create: %+v", out)
				}
				acknowledged[i] = append(acknowledged[i], strings.TrimSpace(out.Stdout))
			}
		})
	}
	done := make(chan struct{})
	go func() { creators.Wait(); close(done) }()
	t.Log("kills:", o.killGatewaysRandomly([]string{"default"}, 300*time.Millisecond, done))

	o.tick()
	o.kanban("check")
	all, err := o.board.Export(t.Context())
	testbed.Must(t, err)
	var ids []string
	for _, task := range all.Tasks {
		ids = append(ids, task.ID)
	}
	if expected := slices.Sorted(slices.Values(slices.Concat(acknowledged[:]...))); !slices.Equal(slices.Sorted(slices.Values(ids)),
		expected) {
		t.Errorf("the board has %d tasks, and %d were acknowledged", len(ids), len(expected))
	}
	testbed.Equal(t, len(all.Events), 2*800) // created and assigned, once each
}

func TestAGraphFinishesWhileGatewaysAreKilled(t *testing.T) {
	const size, perProfile, total = 200, 2, 5
	o := newTargetFixture(t, "native", "kanban.max_in_progress", fmt.Sprint(total), "kanban.max_in_progress_per_profile",
		fmt.Sprint(perProfile))
	profiles := []string{"default", "second", "third"}
	o.createProfile(profiles[1])
	o.createProfile(profiles[2])

	// Each command notes that it ran, and fails if a parent has not.
	random := rand.New(rand.NewPCG(3, 4))
	var ids []string
	for i := range size {
		d := kanban.Draft{Title: fmt.Sprint(i), Assignee: profiles[i%3], Workspace: "dir:" + o.Dir, MaxRetries: 1}
		for range min(i/10, random.IntN(4)) {
			parent := ids[random.IntN(i)]
			d.Parents, d.Command = append(d.Parents, parent), d.Command+"test -e "+parent+" || exit 1; "
		}
		d.Command += `echo ran >>"$BERTH_KANBAN_TASK"; echo "I am $BERTH_KANBAN_TASK"`
		task, err := o.board.Create(t.Context(), d)
		testbed.Must(t, err)
		ids = append(ids, task.ID)
	}

	done := make(chan struct{})
	var isQuiescent bool
	go func() { isQuiescent = o.waitUntilSettled(); close(done) }()
	kills := o.killGatewaysRandomly(profiles[:2], 600*time.Millisecond, done)
	if !isQuiescent {
		t.Fatalf("the board has stalled:\n%s", o.describePendingWork())
	}
	if t.Log("kills:", kills); kills == 0 {
		t.Error("no gateway was killed")
	}

	for _, id := range ids {
		if got := o.listOutcomes(id); got != "completed" {
			t.Fatalf("%s: %q\n%s", id, got, o.kanban("show", id))
		}
		testbed.Equal(t, readFile(t, o.Dir, id), "ran\n")
		testbed.Equal(t, readFile(t, o.board.LogPath(id)), "I am "+id+"\n")
	}
	all, err := o.board.Export(t.Context())
	testbed.Must(t, err)
	running, inAll := map[string]int{}, 0
	for _, e := range all.Events {
		step, profile := map[string]int{"claimed": 1, "completed": -1}[e.Kind], profiles[slices.Index(ids, e.TaskID)%3]
		if running[profile], inAll = running[profile]+step, inAll+step; running[profile] > perProfile || inAll > total {
			t.Fatalf("at event %d these ran: %v", e.ID, running)
		}
	}
	testbed.Equal(t, strings.TrimSpace(o.OK("ls", "--all", "--json")), "[]")
	o.kanban("check")
	o.kanban("gc", "--yes")
	left, _ := filepath.Glob(filepath.Join(o.Home, "sandboxes", "*", "*", "*.json"))
	testbed.Equal(t, len(left), 0)
}
