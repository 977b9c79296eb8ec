package service

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

// launchd runs gateways as agents of the user's login session.
type launchd struct {
	launchctl subprocess.Command
	// agents holds the property lists.
	agents string
	domain string
}

func newLaunchd(path string) launchd {
	home, _ := os.UserHomeDir()
	return launchd{subprocess.Command{Path: path}, filepath.Join(home, "Library", "LaunchAgents"), "gui/" + strconv.Itoa(os.Getuid())}
}

func (launchd) getName() string { return Launchd }

func (launchd) checkReady() error { return nil }

func getAgentLabel(home config.Home) string { return "berth.gateway" + getServiceSuffix(home) }

func (m launchd) getServicePath(home config.Home) string {
	return filepath.Join(m.agents, getAgentLabel(home)+".plist")
}

// runLaunchctl runs a verb on the gateway's agent.
func (m launchd) runLaunchctl(ctx context.Context, verb string, home config.Home) (string, error) {
	out, err := m.launchctl.Output(ctx, commandTimeout, verb, m.domain+"/"+getAgentLabel(home))
	return string(out), err
}

func (m launchd) isLoaded(ctx context.Context, home config.Home) bool {
	_, err := m.runLaunchctl(ctx, "print", home)
	return err == nil
}

func (m launchd) install(ctx context.Context, home config.Home) error {
	l, err := newLaunchSpec(home, Launchd)
	if err == nil && !pathExists(m.getServicePath(home)) { // or the next login would start it
		_, err = m.runLaunchctl(ctx, "disable", home)
	}
	if err != nil {
		return err
	}
	return writeServiceFile(m.getServicePath(home), formatAgentPlist(home, l))
}

func (m launchd) uninstall(_ context.Context, home config.Home) error {
	return removeIfExists(m.getServicePath(home))
}

func (m launchd) start(ctx context.Context, home config.Home) error {
	_, err := m.runLaunchctl(ctx, "enable", home)
	if err == nil && !m.isLoaded(ctx, home) {
		_, err = m.launchctl.Output(ctx, commandTimeout, "bootstrap", m.domain, m.getServicePath(home))
	}
	if err == nil {
		_, err = m.runLaunchctl(ctx, "kickstart", home)
	}
	return err
}

func (m launchd) stop(ctx context.Context, home config.Home) error {
	if _, err := m.runLaunchctl(ctx, "disable", home); err != nil || !m.isLoaded(ctx, home) {
		return err
	}
	// bootout may return, with an error, while the agent is still ending.
	_, refusal := m.runLaunchctl(ctx, "bootout", home)
	if err := waitUntil(ctx, commandTimeout, "launchd to end the gateway", func() bool { return !m.isLoaded(ctx, home) }); err != nil {
		return errors.Join(refusal, err)
	}
	return ctx.Err()
}

func (m launchd) isStarting(ctx context.Context, home config.Home) bool {
	out, err := m.runLaunchctl(ctx, "print", home)
	return err == nil && (!strings.Contains(out, "state = not running") || !strings.Contains(out, "last exit code = 0\n"))
}

// formatAgentPlist asks for a restart after any exit but a clean one. launchd has no
// other way to tell exits apart, so under it a gateway with bad settings exits 0.
func formatAgentPlist(home config.Home, l launchSpec) string {
	var args, env strings.Builder
	for _, arg := range l.args {
		fmt.Fprintf(&args, "\t\t<string>%s</string>\n", escapeXML(arg))
	}
	for _, pair := range l.env {
		fmt.Fprintf(&env, "\t\t<key>%s</key><string>%s</string>\n", pair[0], escapeXML(pair[1]))
	}
	return fmt.Sprintf(xml.Header+`<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>EnvironmentVariables</key>
	<dict>
%s	</dict>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
	<key>ThrottleInterval</key><integer>1</integer>
	<key>ExitTimeOut</key><integer>%.0f</integer>
	<key>AbandonProcessGroup</key><true/>
</dict>
</plist>
`, getAgentLabel(home), args.String(), env.String(), StopGrace.Seconds())
}

func escapeXML(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text)) // a Builder does not fail
	return b.String()
}
