package native

import "testing"

func TestResolveUser(t *testing.T) {
	const passwd, groups = "root:x:0:0::/root:/bin/sh\nnode:x:1000:1001::/home/node:/bin/sh\n", "staff:x:50:\n" //nolint:gosec // test data
	for imageUser, expected := range map[string][2]int{
		"": {0, 0}, "node": {1000, 1001}, "1000": {1000, 1001}, "node:staff": {1000, 50}, "7": {7, 0}, "7:8": {7, 8}, "absent": {0, 0},
	} {
		if uid, gid := resolveUser(imageUser, passwd, groups); [2]int{uid, gid} != expected {
			t.Errorf("%q: got %d:%d, expected %v", imageUser, uid, gid, expected)
		}
	}
}
