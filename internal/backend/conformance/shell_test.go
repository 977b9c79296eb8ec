package conformance

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// call is one command and what it must give.
type call struct {
	text, stdout string
	code         int
	// stderr and notice must be contained. If they are empty, so must the result's be.
	stderr, notice string
	workdir        string
	timeout        time.Duration
	// mayLoseChanges allows the notice that the shell ended without saving the command's changes.
	mayLoseChanges bool
}

const (
	anyCode   = -1 // but not zero
	anyStderr = "\x00"
)

// deeplyQuoted makes bash grow its stack of open quotes, which aborts it if that was overrun.
var deeplyQuoted = "echo " + strings.Repeat(`"$(echo `, 14) + "ok" + strings.Repeat(`)"`, 14)

// Each script has a shell of its own, which starts in a new directory, $D.
var scripts = []struct {
	name  string
	bash  bool
	calls []call
}{
	{"state carries over", false, []call{
		{text: `cd /etc; X=1; export Y=2; f(){ echo F; }; umask 077; alias a='echo A'`},
		{text: `f; echo $PWD $X $Y; umask; a; sh -c 'echo [$X] [$Y]'`, stdout: "F\n/etc 1 2\n0077\nA\n[] [2]\n"},
		{text: `false`, code: 1},
		{text: `echo $?`, stdout: "1\n"},
	}},
	{"state outlasts the shell", false, []call{
		{text: "cd /etc; X='a\n\"b\" '\\''c $d \\e'; export Y=2; umask 027; alias a=\"echo 'A'\"; unset HOME"},
		{text: `exit 3`, code: 3},
		{text: `printf '%s|' "$X" "$PWD" "${HOME-none}"; umask; a; sh -c 'echo $Y$X'`, stdout: "a\n\"b\" 'c $d \\e|/etc|none|0027\nA\n2\n"},
	}},
	{"bash state outlasts the shell", true, []call{
		{text: `shopt -s extglob nullglob; declare -A M=(["a b"]=$'\xff\n' [']']='"'); L=([3]=x [7]='y z'); declare -i N=4; readonly R=1`},
		{text: "f(){ case $1 in +(a)) cat <<E\nmany\nE\n;; esac; }; export -f f; alias cat=false"},
		{text: `kill -9 $$`, code: 137},
		{text: `printf '%s|' "${M[a b]}" "${M[\]]}" "${!L[@]}" "${L[7]}" $((N+=1)) none*; f aa; (R=2) 2>/dev/null || echo fixed`,
			stdout: "\xff\n|\"|3|7|y z|5|many\nfixed\n"},
	}},
	{"a command that ends the shell keeps its changes", false, []call{
		{text: `mkdir a b; cd a && export M=x; exit 0`},
		{text: `echo "${PWD#"$D"} $M"; set -e; cd ../b; M=y; false; M=z`, stdout: "/a x\n", code: 1},
		{text: `echo "${PWD#"$D"} $M"; cd ../a; M=z; : "${nothing?gone}"`, stdout: "/b y\n", code: anyCode, stderr: "gone"},
		{text: `M=w; exit 5`, workdir: "/etc", code: 5},
		{text: `echo "${PWD#"$D"} ${OLDPWD#"$D"} $M"`, stdout: "/a /b w\n"},
		{text: `f() { local M=local N=local; exit 2; }; f`, code: 2, mayLoseChanges: true},
		{text: `echo "$M ${N-unset}"`, stdout: "w unset\n"},
	}},
	{"bash keeps its changes however it ends", true, []call{
		{text: `mkdir a b; cd a; M=1; f() { echo "${PWD#"$D"} $M"; }; exec >&2; exec sh -c 'exit 6'`, code: 6},
		{text: `f; trap 'echo bye' EXIT; cd ../b; M=2; (exit 3); exit`, stdout: "/a 1\nbye\n", code: 3},
		{text: `f; set -e; trap 'echo bye' EXIT; cd ../a; M=3; false`, stdout: "/b 2\nbye\n", code: 1},
		{text: `f; set -u; cd ../b; M=4; echo $nothing`, stdout: "/a 3\n", code: anyCode, stderr: "nothing"},
		{text: `f; cd ../a; M=5; kill $$`, stdout: "/b 4\n", code: 143},
		{text: `f; echo 'cd ../b; exit' >quit; M=temporary source quit`, stdout: "/a 5\n"},
		{text: `f; set -e; g() { local M=local; cd ../a; G=6; false; }; g >/dev/null`, stdout: "/b 5\n", code: 1},
		{text: `f; M=$G; cd ../b; echo 'exit 7' >quit; . ./quit`, stdout: "/a 5\n", code: 7},
		{text: `f`, stdout: "/b 6\n"},
	}},
	{"a timeout in a function keeps the globals that locals shadow", true, []call{
		{text: `Q=old; g() { local Q=inner N=only; local -n R=N; sleep 60; }; h() { local -x Q=outer; local -a L=(x); local U IFS=:; g; }`},
		{text: `Q=global; L=(1 2); U=u; declare -n R=Q; h`, code: 124, timeout: 2 * time.Second},
		{text: `declare -p Q L U R; declare -p N 2>/dev/null || echo "${#IFS}"`,
			stdout: "declare -- Q=\"global\"\ndeclare -a L=([0]=\"1\" [1]=\"2\")\ndeclare -- U=\"u\"\ndeclare -n R=\"Q\"\n3\n"},
		{text: `Q=lost; U=v; k() { local -r Q=x; local U; sleep 60; }; k`, code: 124, timeout: 2 * time.Second, notice: "variables Q,"},
		{text: `echo $Q $U`, stdout: "global v\n"},
	}},
	{"a notice names the cwd when changes are lost", false, []call{
		{text: `cd /etc`},
		{text: `cd /; kill -9 $$`, code: 137, notice: "the shell is in /etc"},
		{text: `pwd`, stdout: "/etc\n"},
	}},
	{"the directory stack outlasts the shell", true, []call{
		{text: `mkdir 'a b' ./-c; pushd 'a b' >/dev/null; pushd ../-c >/dev/null; pushd /etc >/dev/null`},
		{text: `kill -9 $$`, code: 137},
		{text: `pwd; while popd >/dev/null 2>&1; do echo "[${PWD#"$D"}]"; done`, stdout: "/etc\n[/-c]\n[/a b]\n[]\n"},
	}},
	{"the traps that save the state are invisible", true, []call{
		{text: `cd . && find . -exec true {} +`},
		{text: `trap`},
		{text: `trap : EXIT; : last; echo $_; false | true; echo ${PIPESTATUS[*]}; false; echo $?`, stdout: "last\n1 0\n1\n"},
		{text: `exec 2>&1; set -x; exec true`, stdout: "++ exec true\n"},
		{text: `exec 2>&1; set -x; exit 2`, stdout: "++ exit 2\n", code: 2},
		{text: `readonly PWD; X=1; : ${nothing?gone}`, code: anyCode, stderr: "gone"},
		{text: `echo $X`, stdout: "1\n"},
	}},
	{"shopt outlasts the shell", true, []call{
		{text: `shopt -s nullglob; shopt -u sourcepath`},
		{text: `kill -9 $$`, code: 137},
		{text: `shopt -p nullglob sourcepath cmdhist; :`, stdout: "shopt -s nullglob\nshopt -u sourcepath\nshopt -s cmdhist\n"},
	}},
	{"a substitution does not hide the command", true, []call{
		{text: `echo 'set -eu; f() { echo F; }' >fn.sh`},
		{text: `R=$(pwd)/x source fn.sh`},
		{text: `false; kill -9 $$`, code: 137},
		{text: `f`, stdout: "F\n"},
	}},
	{"programs see a dumb terminal", false, []call{{text: `env | grep ^TERM=`, stdout: "TERM=dumb\n"}}},
	{"a function changes the state", true, []call{
		{text: `f(){ g(){ echo G; }; V=1; set -e; }; alias a=f`},
		{text: `a`},
		{text: `false; echo on`, stdout: "on\n"},
		{text: `exit`},
		{text: `g; echo $V`, stdout: "G\n1\n"},
	}},
	{"venv", true, []call{
		{text: `python3 -m venv --without-pip v && before=$PATH && . v/bin/activate`},
		{text: `[ "$(command -v python)" = "$D/v/bin/python" ] && exec true`},
		{text: `deactivate`},
		{text: `[ "$PATH" = "$before" ]`},
	}},
	{"background output stays out of later commands", false, []call{
		{text: `(while :; do echo tick; echo >>count; sleep 0.02; done) & loop=$!; echo started >&2`, stdout: "*", stderr: "started"},
		{text: `: >count; until [ "$(wc -l <count)" -gt 3 ]; do sleep 0.02; done; echo next`, stdout: "next\n"},
		{text: `kill $loop`, stderr: anyStderr},
	}},
	{"a background flood neither blocks nor dies", false, []call{
		{text: `(while [ ! -e go ]; do sleep 0.01; done; head -c 5000000 /dev/zero && touch done) &`},
		{text: `touch go; until [ -e done ]; do sleep 0.01; done; echo ok`, stdout: "ok\n"},
	}},
	{"a busy loop times out", false, []call{
		{text: `X=1`},
		{text: `while :; do :; done`, timeout: 300 * time.Millisecond, code: 124, mayLoseChanges: true},
		{text: `echo ok $X`, stdout: "ok 1\n"},
	}},
	{"nothing runs after a timeout", false, []call{
		{text: `sleep 30; touch after`, timeout: 200 * time.Millisecond, code: 124, stderr: anyStderr, mayLoseChanges: true},
		{text: `ls`},
	}},
	{"options and exits", false, []call{
		{text: `set -eu; false`, code: 1},
		{text: `false; echo on $nothing`, stdout: "on\n"},
		{text: `set -euxf; true`, stderr: "true"},
		{text: `false; echo on $nothing /et?`, stdout: "on /etc\n"},
		{text: `exit 3`, code: 3},
		{text: `exec true`, mayLoseChanges: true},
		{text: `echo ok`, stdout: "ok\n"},
	}},
	{"errors count lines from the command's start", true, []call{
		{text: "true\nmissing", code: 127, stderr: "bash: line 2: missing: command not found"},
		{text: "missing", code: 127, stderr: "bash: line 1: missing: command not found"},
	}},
	{"pipefail", true, []call{
		{text: `set -euo pipefail; false`, code: 1},
		{text: `set -o pipefail -o posix`},
		{text: `false | true`},
	}},
	{"traps end with their command", false, []call{
		{text: `X=1; trap 'echo bye' EXIT; echo hi; (exit 4)`, stdout: "hi\nbye\n", code: 4},
		{text: `trap 'echo caught' USR1; trap '' TERM`},
		{text: `trap; echo $X`, stdout: "1\n"},
	}},
	{"bash traps end with their command", true, []call{
		{text: `trap 'echo err' ERR; trap 'echo return' RETURN; trap 'printf "%s\0" debug' DEBUG`},
		{text: `false; trap`},
	}},
	{"redirections end with their command", false, []call{
		{text: `exec >out 2>&1 </dev/zero; echo hidden`},
		{text: `cat; cat out; echo e >&2`, stdout: "hidden\n", stderr: "e"},
		{text: `exec <&- >&- 2>&-`},
		{text: `echo ok`, stdout: "ok\n"},
	}},
	{"the next call always works", true, []call{
		{text: `X=1`},
		{text: `break; continue; return`, code: anyCode, stderr: anyStderr},
		{text: `for fd in {3..30}; do eval "exec $fd>&-"; done`, stderr: anyStderr},
		{text: `ulimit -n 11`},
		{text: `builtin(){ :; }; printf(){ :; }; eval(){ :; }; declare(){ :; }; alias builtin=: printf=:`},
		{text: `unset -f printf eval declare; unalias -a; enable -n printf; IFS=1; PATH=`},
		{text: `readonly PWD; : ${nothing?gone}`, code: anyCode, stderr: "gone", mayLoseChanges: true},
		{text: `echo "ok $X"`, stdout: "ok 1\n"},
	}},
	{"syntax", false, []call{
		{text: "cat <<E\nbody\nE", stdout: "body\n"},
		{text: `echo 'a != b' # note`, stdout: "a != b\n"},
		{text: `echo "open`, code: 2, stderr: anyStderr},
		{text: `echo $(`, code: 2, stderr: anyStderr},
		{text: `if true; then`, code: 2, stderr: anyStderr},
		{text: ``},
		{text: `{ echo ok; }`, stdout: "ok\n"},
		{text: "X='" + strings.Repeat("é'\\''", 100_000) + "'; printf %s \"$X\" | wc -c; unset X", stdout: "300000\n"},
	}},
	{"an unclosed substitution does not harm the shell", true, []call{
		{text: `echo $(ls`, code: 2, stderr: anyStderr},
		{text: deeplyQuoted, stdout: "ok\n"},
		{text: `echo 'cat <(' >broken; . ./broken; POSIXLY_CORRECT=1`, stderr: anyStderr},
		{text: `X=(1); ` + deeplyQuoted, stdout: "ok\n"},
	}},
	{"a deleted cwd", false, []call{
		{text: `mkdir a; cd a`},
		{text: `rm -r "$D/a"`},
		{text: `touch x`, code: 1, stderr: "x", notice: "the shell is now in /"},
		{text: `[ "$PWD" = "$D" ] && ls`},
	}},
	{"a deleted cwd and a new shell", false, []call{
		{text: `mkdir a; cd a`},
		{text: `rm -r "$D/a"; exit`},
		{text: `touch x`, code: 1, stderr: "x", notice: "the shell is now in /"},
		{text: `[ "$PWD" = "$D" ] && ls && test ! -e /x`},
	}},
	{"a cwd that was made again", false, []call{
		{text: `mkdir a; cd a`},
		{text: `rm -r "$D/a"; mkdir "$D/a"`},
		{text: `touch x; ls "$D/a"`, stdout: "x\n"},
	}},
	{"workdir lasts for one call", false, []call{
		{text: `cd /usr 2>/dev/null || cd /bin; first=$PWD; cd "$D"`},
		{text: `pwd; X=1; cd /`, workdir: "/etc", stdout: "/etc\n"},
		{text: `[ "$PWD $OLDPWD $X" = "$D $first 1" ]`},
	}},
	{"stdin is empty", false, []call{{text: `read x; echo $?; cat`, stdout: "1\n"}}},
	{"no pager and no editor", true, []call{
		{text: `git init -q . && git config user.name n && git config user.email e@example.com && git config core.pager 'sleep 99' && git config core.editor 'sleep 99'`, stderr: anyStderr},
		{text: `for i in $(seq 200); do printf 'commit refs/heads/b\ncommitter n <e> %d +0000\ndata 1\nm\n' $i; done | git fast-import --quiet; git --paginate log --oneline b | wc -l`, stdout: "200\n"},
		{text: `git commit --allow-empty`, code: 1, stderr: "empty commit message"},
	}},
	{"exact bytes", false, []call{
		{text: `printf '\342\202'; sleep 0.2; printf '\254'`, stdout: "€"},
		{text: `printf 'a\377\000b'`, stdout: "a\xff\x00b"},
		{text: "printf '\xfe\x01\x7f'", stdout: "\xfe\x01\x7f"},
		{text: `printf abc >/dev/stdout; printf def >/dev/stderr`, stdout: "abc", stderr: "def"},
	}},
	{"an engine's words are ordinary output", false, []call{
		{text: `echo >>runs; echo 'No such container' >&2; exit 125`, code: 125, stderr: "No such container"},
		{text: `wc -l <runs`, stdout: "1\n"},
	}},
}

func TestShellScripts(t *testing.T) {
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		for i, script := range scripts {
			if script.bash && !fixture.Target.Bash {
				continue
			}
			t.Run(script.name, func(t *testing.T) {
				shell := strconv.Itoa(i)
				for _, c := range append([]call{{text: fmt.Sprintf(`mkdir script%d && cd script%[1]d && D=$PWD`, i)}}, script.calls...) {
					res, err := sandbox.Exec(t.Context(), berth.Command{Text: c.text, Shell: shell, Workdir: c.workdir, Timeout: cmp.Or(c.timeout, 30*time.Second)})
					testbed.Must(t, err)
					if !c.accepts(res) {
						t.Fatalf("%.200s\ngot code %d, stdout %q, stderr %q, notices %q", c.text, res.ExitCode, res.Stdout, res.Stderr, res.Notices)
					}
				}
			})
		}
	})
}

func (c call) accepts(res berth.Result) bool {
	if c.mayLoseChanges && len(res.Notices) > 0 {
		c.notice = "without saving"
	}
	holds := func(text, part string) bool {
		return part == anyStderr || strings.Contains(text, part) && (part != "" || text == "")
	}
	return (res.ExitCode == c.code || c.code == anyCode && res.ExitCode != 0) && res.TimedOut == (c.timeout > 0) &&
		(res.Stdout.Text == c.stdout || c.stdout == "*") && holds(res.Stderr.Text, c.stderr) && holds(strings.Join(res.Notices, "\n"), c.notice)
}
