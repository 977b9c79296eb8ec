package proc

import (
	"maps"
	"slices"
	"testing"
	"time"
)

func TestReapedRootDoesNotAddItsEarlierChildrenToAScope(t *testing.T) {
	const rootPID, earlierPID, memberPID = 100, 101, 102
	scope := &Scope{root: &Child{Pid: rootPID, table: &Table{}}, tag: firstTag + 2, since: time.Now()}
	members := scope.selectMembers([]process{
		{pid: rootPID, session: rootPID, tag: scope.tag},
		{pid: earlierPID, parent: rootPID, session: rootPID, tag: scope.tag - 1},
		{pid: memberPID, parent: rootPID, session: rootPID, tag: scope.tag},
	}, nil)
	if actual, expected := slices.Sorted(maps.Keys(members)), []int{rootPID, memberPID}; !slices.Equal(actual, expected) {
		t.Errorf("members %v, expected %v", actual, expected)
	}
}
