package idmap

import (
	"errors"
	"os/user"
	"strings"
	"testing"
)

const fullMap = "         0          0 4294967295\n"

func TestUserMapping(t *testing.T) {
	setRanges := func(content string) func(*hostInfo) {
		return func(host *hostInfo) {
			host.subUIDs = content
			host.subGIDs = content
		}
	}
	const singleKey = "1000.100"
	for _, test := range []struct {
		name            string
		changeHost      func(*hostInfo)
		key, advicePart string
	}{
		{"by name", func(*hostInfo) {}, "1000.100-100000.200000", ""},
		{"by uid", setRanges("other:100000:65536\n1000:300000:65536"), "1000.100-300000.300000", ""},
		{"small and malformed ranges", setRanges("#\nuser:1:10\nuser:x:y\n user:300000:65536\r\n"), "1000.100-300000.300000", ""},
		{"no range", setRanges("other:100000:65536\n"), singleKey, "--add-subuids 165536-231071 --add-subgids 165536-231071 user"},
		{"no group range", func(host *hostInfo) { host.subGIDs = "" }, singleKey, "usermod"},
		{"no program", func(host *hostInfo) {
			host.findProgram = func(name string) (string, error) { return "", errors.New(name + " is missing") }
		}, singleKey, "newuidmap is missing"},
		{"rootless container", func(host *hostInfo) { host.uidMap = "0 1000 1\n1 100000 65536\n" }, singleKey, "user namespace"},
		{"newgrp", func(host *hostInfo) { host.account.Gid = "1000" }, singleKey, "newgrp"},
	} {
		host := hostInfo{
			uidMap: fullMap, gidMap: fullMap, subUIDs: "user:100000:65536\n", subGIDs: "user:200000:65536\n",
			account: user.User{Username: "user", Gid: "100"}, findProgram: func(name string) (string, error) { return name, nil },
		}
		test.changeHost(&host)
		mapping := host.addUserIDs(Mapping{UID: 1000, GID: 100})
		if mapping.Key() != test.key || !strings.Contains(mapping.Advice, test.advicePart) {
			t.Errorf("%s: got %s and %q, expected %s and %q", test.name, mapping.Key(), mapping.Advice, test.key, test.advicePart)
		}
		if usesProgram := mapping.uidProgram != ""; usesProgram != mapping.HasSubordinateIDs() {
			t.Errorf("%s: mapping %s has the program %q", test.name, mapping.Key(), mapping.uidProgram)
		}
	}
}

func TestRootMapping(t *testing.T) {
	for _, test := range []struct {
		idMap     string
		canSetIDs bool
		key       string
	}{
		{fullMap, true, "0.0-2078277633.2078277633"}, // stored files have these owners
		{fullMap, false, "0.0"},
		{"0 1000 1\n1 100000 65536\n", true, "0.0-1.1"},
		{"0 100000 65536\n", true, "0.0-1.1"},
		{"0 1000 1\n", true, "0.0"},
	} {
		mapping := hostInfo{uidMap: test.idMap, gidMap: test.idMap, canSetIDs: test.canSetIDs}.addRootIDs(Mapping{})
		if mapping.Key() != test.key || (mapping.Advice == "") != mapping.HasSubordinateIDs() {
			t.Errorf("in the map %q: got %s and %q, expected %s", test.idMap, mapping.Key(), mapping.Advice, test.key)
		}
	}
}
