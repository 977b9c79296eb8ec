package fstree

import "testing"

func TestPathContainment(t *testing.T) {
	for _, c := range []struct {
		path, dir         string
		isWithin, isBelow bool
	}{
		{"/a", "/a", true, false}, {"/a/b", "/a", true, true}, {"/ab", "/a", false, false}, {"/a", "/a/b", false, false},
		{"/", "/", true, false}, {"/a", "/", true, true}, {"a/b", "a", true, true}, {"ab", "a", false, false},
	} {
		if IsWithin(c.path, c.dir) != c.isWithin || IsBelow(c.path, c.dir) != c.isBelow {
			t.Errorf("expected %+v", c)
		}
		if IsWithinAny(c.path, []string{"", "/other", c.dir}) != c.isWithin {
			t.Errorf("IsWithinAny: expected %+v", c)
		}
	}
}
