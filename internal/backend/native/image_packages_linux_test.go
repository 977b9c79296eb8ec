package native_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/testbed"
)

// servePackages makes the testbed's apt repository the sandbox's only source, and the only host that it may reach.
func servePackages(t *testing.T, fixture *testbed.Fixture) {
	server := httptest.NewServer(http.FileServer(http.Dir(testbed.GetRootfsPath(t, "packages"))))
	t.Cleanup(server.Close)
	host := fmt.Sprint("host.berth.internal:", server.Listener.Addr().(*net.TCPAddr).Port)
	fixture.Set("network", "allowlist", "network_allow", `["`+host+`"]`)
	fixture.OK("exec", "rm -rf /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://"+host+"/ ./' >/etc/apt/sources.list")
}

func TestAptInstallsThroughSudo(t *testing.T) {
	fixture := newImageFixture(t)
	servePackages(t, fixture)
	fixture.OK("exec", "apt-get update && apt-get install -y sudo && useradd app && echo 'app ALL=(ALL) NOPASSWD: ALL' >>/etc/sudoers")
	fixture.OK("exec", "runuser -u app -- sudo apt-get install -y redis-server")
	fixture.OK("exec", "visudo --check && runuser -u redis -- redis-server --daemonize yes --dir /var/lib/redis")
	testbed.WaitUntil(t, "redis to answer", func() bool { return fixture.Berth("exec", "redis-cli ping").Stdout == "PONG\n" })
	expectedOwner := "root\n"
	if idmap.DetectMapping().HasSubordinateIDs() {
		expectedOwner = "redis\n"
	}
	testbed.Equal(t, fixture.OK("exec", "stat -c %U /var/lib/redis; ps -o user= -C redis-server"), expectedOwner+expectedOwner)
}

// TestPostgreSQLInForks prepares a database server once, and has each fork start its own.
func TestPostgreSQLInForks(t *testing.T) {
	if os.Getenv("BERTH_TEST_EXTENDED") == "" {
		t.Skip("`make test-extended` runs it")
	}
	fixture := newImageFixture(t)
	servePackages(t, fixture)
	fixture.OK("exec", "--timeout", "30m", "apt-get update && apt-get install -y postgresql")
	fixture.OK("jobs", "start", "--restart", "pg_ctlcluster --foreground $(ls /usr/lib/postgresql) main start")
	runQuery := func(task, query string) string {
		testbed.WaitUntil(t, "PostgreSQL in "+task, func() bool { return fixture.Berth("exec", "--task", task, "pg_isready").Code == 0 })
		return fixture.OK("exec", "--task", task, "runuser -u postgres -- psql -qAtc '"+query+"'")
	}
	runQuery("default", "create table items (id int); insert into items values (1)")
	fixture.OK("snapshot", "save", "ready")
	fixture.OK("fork", "--snapshot", "ready", "--count", "2", "try")
	testbed.Equal(t, runQuery("try-1", "insert into items values (2); select sum(id) from items"), "3\n")
	testbed.Equal(t, runQuery("try-2", "select sum(id) from items"), "1\n")
	testbed.Equal(t, runQuery("default", "select sum(id) from items"), "1\n")
}
