package proc

import (
	"reflect"
	"testing"
)

func TestParentsComeFirstAfterPIDsWrap(t *testing.T) {
	parent := process{pid: 32767, parent: 1}
	child := process{pid: 301, parent: parent.pid}
	grandchild := process{pid: 300, parent: child.pid}
	actual := groupByDepth([]process{grandchild, child, parent})
	if expected := [][]process{{parent}, {child}, {grandchild}}; !reflect.DeepEqual(actual, expected) {
		t.Errorf("the order is %v, expected %v", actual, expected)
	}
}

func TestStartOrderWithinAClockTickSurvivesAWrap(t *testing.T) {
	actual := sortByStartTime(ProcessSet{32766: 5, 32767: 5, 300: 5, 301: 5, 7: 6})
	if expected := []int{32766, 32767, 300, 301, 7}; !reflect.DeepEqual(actual, expected) {
		t.Errorf("the order is %v, expected %v", actual, expected)
	}
}
