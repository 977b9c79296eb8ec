package kanban

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// updateEmptyBoard runs test in one transaction of a new board. create adds a task.
func updateEmptyBoard(t *testing.T, test func(tx *Tx, create func(Draft) Task)) {
	t.Helper()
	board, err := Open(t.TempDir(), DefaultBoard)
	if err != nil {
		t.Fatal(err)
	}
	err = board.Update(t.Context(), func(tx *Tx) error {
		test(tx, func(draft Draft) Task {
			task, err := tx.Create(draft)
			if err != nil {
				t.Fatal(err)
			}
			return task
		})
		return nil
	})
	if err = errors.Join(err, board.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestSearchMatchesWordsAsText(t *testing.T) {
	updateEmptyBoard(t, func(tx *Tx, create func(Draft) Task) {
		first := create(Draft{Title: "Fix LOGIN", Body: "100% of users"})
		create(Draft{Title: "Écrire [é]*", Command: `make x\y`})
		create(Draft{Title: "login page"})
		for search, expected := range map[string]string{
			"login": "Fix LOGIN;login page", "users  login": "Fix LOGIN", first.ID: "Fix LOGIN", "%": "Fix LOGIN", "log_n": "", "'": "",
			"éCRIRE": "Écrire [é]*", "[É]*": "Écrire [é]*", "é?": "", `x\y`: "Écrire [é]*",
		} {
			tasks, err := tx.List(Filter{Search: search})
			count, countErr := tx.CountMatches(Filter{Search: search, Limit: 1, Offset: 1})
			var titles []string
			for _, task := range tasks {
				titles = append(titles, task.Title)
			}
			if got := strings.Join(titles, ";"); got != expected || count != len(tasks) || err != nil || countErr != nil {
				t.Errorf("%q finds %q and counts %d (%v, %v), expected %q", search, got, count, err, countErr, expected)
			}
		}
		if _, err := tx.List(Filter{Search: strings.Repeat("a", maxSearchBytes+1)}); !errors.Is(err, ErrInvalid) {
			t.Errorf("a search past the limit: %v", err)
		}
	})
}

func TestMoveToEndsInTheTargetOrFails(t *testing.T) {
	updateEmptyBoard(t, func(tx *Tx, create func(Draft) Task) {
		for _, history := range [][]Status{
			{}, {Todo}, {Blocked}, {Scheduled}, {Review}, {Done}, {Review, Blocked}, {Review, Blocked, Scheduled},
		} {
			source := append([]Status{Ready}, history...)[len(history)]
			for _, target := range source.ListTargets() {
				task := create(Draft{Title: "a"})
				for _, status := range append(history, target) {
					var err error
					if task, err = tx.MoveTo(task.ID, status, Move{ExpectedStatus: task.Status}); err != nil || task.Status != status {
						t.Errorf("after %v, the move to %s ends in %s: %v", history, status, task.Status, err)
					}
				}
			}
		}
		child := create(Draft{Title: "child", Status: Blocked, Parents: []string{create(Draft{Title: "parent"}).ID}})
		if _, err := tx.MoveTo(child.ID, Todo, Move{ExpectedStatus: Done}); !errors.Is(err, ErrConflict) {
			t.Errorf("a move from another status: %v", err)
		}
		if _, err := tx.MoveTo(child.ID, Ready, Move{}); !errors.Is(err, ErrConflict) {
			t.Errorf("a move to ready with an unfinished parent: %v", err)
		}
	})
}

func TestGraphIsBounded(t *testing.T) {
	updateEmptyBoard(t, func(tx *Tx, create func(Draft) Task) {
		chain := []string{create(Draft{Title: "root"}).ID}
		for index := range maxGraphNodes + 2 {
			chain = append(chain, create(Draft{Title: "step", Parents: []string{chain[index]}}).ID)
		}
		create(Draft{Title: "sibling", Parents: chain[1:2]})
		for index, expected := range map[int]string{2: "43 42 false", len(chain) - 1: "41 40 true"} {
			graph, err := tx.GetGraph(chain[index])
			if got := fmt.Sprint(len(graph.Nodes), len(graph.Links), graph.Truncated); got != expected || err != nil {
				t.Errorf("task %d has the nodes, links and truncation %s (%v), expected %s", index, got, err, expected)
			}
		}
	})
}
