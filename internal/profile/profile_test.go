package profile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// findPathsWithName lists the paths in the fixture's state root that hold a name.
func findPathsWithName(t *testing.T, s *testbed.Fixture, name string) (found []string) {
	testbed.Must(t, testbed.WalkLiveDir(s.Home, func(path string, _ os.DirEntry, err error) error {
		if strings.Contains(strings.TrimPrefix(path, s.Home), name) {
			found = append(found, path)
		}
		return err
	}))
	return found
}

func TestSandboxesStayWithTheirProfile(t *testing.T) {
	testbed.EachIf(t, func(target testbed.Target) bool {
		return target.Name == "docker" || target.Name == "native" || target.Name == "ssh"
	}, func(t *testing.T, s *testbed.Fixture) {
		s.Set("docker_forward_env", `["TOKEN"]`)
		s.OK("profile", "create", "first", "--clone")
		s.Write(filepath.Join(s.Home, "profiles/first/.env"), "TOKEN=of-first\n")
		const look = `echo "[$TOKEN] [$X] [$(cat note 2>/dev/null)]"`
		s.OK("-p", "first", "exec", "X=set; echo kept >note")
		testbed.Equal(t, s.OK("exec", look), "[] [] []\n")

		s.OK("profile", "rename", "first", "second")
		testbed.Equal(t, s.OK("-p", "second", "exec", look), "[of-first] [set] [kept]\n")
		testbed.Equal(t, fmt.Sprint(findPathsWithName(t, s, "first")), "[]")

		// A new profile of the old name finds nothing, and its end takes nothing away.
		s.OK("profile", "create", "first", "--clone")
		testbed.Equal(t, s.OK("-p", "first", "exec", look), "[] [] []\n")
		s.OK("profile", "delete", "first", "--yes")
		testbed.Equal(t, s.OK("-p", "second", "exec", look), "[of-first] [set] [kept]\n")

		s.OK("profile", "delete", "second", "--yes")
		testbed.Equal(t, fmt.Sprint(findPathsWithName(t, s, "second"), findPathsWithName(t, s, "first"), findPathsWithName(t, s, ".deleted")),
			"[] [] []")
		if s.Target.Engine == "docker" {
			testbed.Equal(t, len(s.Containers()), 1)
		}
	})
}

func TestTasksFollowTheirProfile(t *testing.T) {
	s := testbed.NewFixture(t)
	s.OK("profile", "create", "old")
	s.Set("kanban.default_assignee", "old")
	board, err := kanban.Create(s.Home, "side")
	testbed.Must(t, err)
	defer func() { _ = board.Close() }()
	ctx := t.Context()
	create := func(assignee string) string {
		task, err := board.Create(ctx, kanban.Draft{Title: "x", Assignee: assignee})
		testbed.Must(t, err)
		return task.ID
	}
	finished, open, others := create("old"), create("old"), create("someone")
	tasks := func() (all []string) {
		for _, id := range []string{finished, open, others} {
			task, err := board.Task(ctx, id)
			testbed.Must(t, err)
			all = append(all, task.Assignee+":"+string(task.Status))
		}
		return all
	}

	_, err = board.Claim(ctx, finished, kanban.Claim{})
	testbed.Must(t, err)
	testbed.Contains(t, s.Berth("profile", "rename", "old", "new").Stderr, "at work on "+finished)
	testbed.Contains(t, s.Berth("profile", "delete", "old", "--yes").Stderr, "at work on "+finished)
	testbed.Equal(t, fmt.Sprint(tasks()), "[old:running old:ready someone:ready]")
	err = board.Update(ctx, func(tx *kanban.Tx) error {
		_, err := tx.Move(finished, kanban.Move{Action: kanban.Complete})
		return err
	})
	testbed.Must(t, err)

	s.OK("profile", "rename", "old", "new")
	testbed.Equal(t, fmt.Sprint(tasks()), "[new:done new:ready someone:ready]")
	testbed.Equal(t, s.OK("config", "get", "kanban.default_assignee"), "new\n")

	testbed.Contains(t, s.Berth("profile", "delete", "new", "--yes").Stderr, "wait for a new assignee: "+open)
	testbed.Equal(t, fmt.Sprint(tasks()), "[new:done :blocked someone:ready]")
	testbed.Equal(t, s.OK("config", "get", "kanban.default_assignee"), "\n")
}

func TestRacersMakeOneProfile(t *testing.T) {
	s := testbed.NewFixture(t)
	s.Write(filepath.Join(s.Home, ".env"), "A=1\n")
	codes := make([]int, 8)
	var racers sync.WaitGroup
	for i := range codes {
		racers.Go(func() { codes[i] = s.Berth("profile", "create", "one", "--clone").Code })
	}
	racers.Wait()
	testbed.Equal(t, strings.Count(fmt.Sprint(codes), "125"), len(codes)-1)
	testbed.Contains(t, s.OK("profile", "show", "one", "--json"), `"A"`)
}

func TestACloneLeavesThePortBehind(t *testing.T) {
	s := testbed.NewFixture(t)
	s.Write(filepath.Join(s.Home, ".env"), "\ufeffAPI_SERVER_PORT=9000\r\nAPI_SERVER_PORTS=1\n export API_SERVER_PORT = 9001\nNOTE=API_SERVER_PORT=2")
	s.OK("profile", "create", "copy", "--clone")
	testbed.Contains(t, s.OK("profile", "show", "copy"), " API_SERVER_PORTS, NOTE\n")
	testbed.Equal(t, strings.Contains(s.OK("profile", "show", "copy"), "API_SERVER_PORT,"), false)
	testbed.Contains(t, s.OK("profile", "show", "default"), "API_SERVER_PORT,")
}
