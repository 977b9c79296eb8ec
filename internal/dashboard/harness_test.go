package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	chromium "github.com/chromedp/cdproto/browser"

	"github.com/berth/berth/internal/testbed"
)

// markup throws if a page treats it as HTML, which fails the test.
const markup = `<img src=x onerror="throw 1">`

// stopChromium ends the shared browser, if a test has started it.
var stopChromium = func() {}

// startChromium returns the context of the browser that all tests share.
var startChromium = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(os.Getenv("BERTH_TEST_CHROMIUM")), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(2*time.Minute)) // a busy machine starts it slowly
	allocator, cancelAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	stopChromium = func() {
		cancel()
		cancelAllocator()
	}
	return ctx, chromedp.Do(ctx)
})

// tab is one page of the browser, with storage of its own. An exception in it fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
	// base is the dashboard's URL, without a path.
	base, token string
	downloadDir string
	proxy       *tcpProxy
}

// openDashboard starts the fixture's dashboard with the variables env, and returns a tab that is signed in.
func openDashboard(t *testing.T, fixture *testbed.Fixture, env ...string) *tab {
	t.Helper()
	testbed.Need(t, "chromium")
	base, token := serveDashboard(t, fixture, "127.0.0.1", env...)
	proxy := startProxy(t, "tcp", strings.TrimPrefix(base, "http://"))
	page := newTab(t, proxy, token)
	page.navigate("/?token=" + token)
	page.waitUntil(`!location.href.includes("token=")`)
	return page
}

// newTab opens a blank tab for the dashboard behind proxy.
func newTab(t *testing.T, proxy *tcpProxy, token string) *tab {
	t.Helper()
	browserContext, err := startChromium()
	testbed.Must(t, err)
	page := &tab{t: t, base: "http://" + proxy.address, token: token, downloadDir: t.TempDir(), proxy: proxy}
	ctx, closeTab := chromedp.NewContext(browserContext, chromedp.WithNewBrowserContext(), chromedp.WithListener(func(event any) {
		if thrown, isThrown := event.(*runtime.EventExceptionThrown); isThrown {
			details, _ := json.Marshal(thrown.ExceptionDetails)
			t.Errorf("the page threw %s", details)
		}
	}))
	page.ctx = ctx
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
			t.Logf("the page shows:\n%.6000s", text)
		}
		closeTab()
	})
	page.setViewport(1400, 900)
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	testbed.Must(t, err)
	_, err = chromedp.CallBrowser(ctx, chromium.SetDownloadBehavior, chromium.SetDownloadBehaviorParams{
		Behavior: "allow", BrowserContextID: chromedp.FromContext(ctx).BrowserContextID, DownloadPath: page.downloadDir,
	})
	testbed.Must(t, err)
	return page
}

// openTab opens the absolute URL target in a tab that shares only the token with p.
func (p *tab) openTab(target string) *tab {
	p.t.Helper()
	other := newTab(p.t, p.proxy, p.token)
	other.run(chromedp.Navigate(strings.Replace(target, p.base+"/", p.base+"/?token="+p.token, 1)))
	return other
}

func (p *tab) run(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	testbed.Must(p.t, chromedp.Do(p.ctx, steps...))
}

// navigate goes to a path of the dashboard. One that starts with /# does not reload the page.
func (p *tab) navigate(path string) {
	p.t.Helper()
	if fragment, isFragment := strings.CutPrefix(path, "/#"); isFragment && evaluate[string](p, "location.origin") == p.base {
		evaluate[string](p, "location.hash = "+quoteScript(fragment))
		return
	}
	p.run(chromedp.Navigate(p.base + path))
}

// evaluate returns the value of a JavaScript expression, which may be a promise.
func evaluate[T any](p *tab, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	testbed.Must(p.t, err)
	return value
}

// quoteScript returns text as a JavaScript string literal.
func quoteScript(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

// findElement returns an expression for the first element that matches selector and has text in its content or its aria-label.
func findElement(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%s)].find((e) => (e.textContent + "\n" + (e.ariaLabel ?? "")).includes(%s))`,
		quoteScript(selector), quoteScript(text))
}

// waitUntil waits until a JavaScript expression is true.
func (p *tab) waitUntil(format string, args ...any) {
	p.t.Helper()
	script := fmt.Sprintf(format, args...)
	testbed.WaitUntil(p.t, script, func() bool {
		isTrue, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("Boolean("+script+")")) // it fails during a navigation
		return isTrue
	})
}

func (p *tab) waitForText(selector, text string) {
	p.t.Helper()
	p.waitUntil("%s", findElement(selector, text))
}

func (p *tab) waitForAbsence(selector, text string) {
	p.t.Helper()
	p.waitUntil("!%s", findElement(selector, text))
}

// locate waits until an element is enabled, at rest and not covered, scrolls to it, and returns its centre.
func (p *tab) locate(selector, text string) (x, y float64) {
	p.t.Helper()
	script := fmt.Sprintf(`(async (element) => {
		if (!element || element.disabled) return [];
		element.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
		const getCentre = (box = element.getBoundingClientRect()) => [box.x + box.width / 2, box.y + box.height / 2];
		const before = getCentre();
		await new Promise(requestAnimationFrame);
		const centre = getCentre();
		return String(before) === String(centre) && element.contains(document.elementFromPoint(...centre)) ? centre : [];
	})(%s)`, findElement(selector, text))
	var centre []float64
	testbed.WaitUntil(p.t, fmt.Sprintf("a clickable %s with %q", selector, text), func() bool {
		centre, _ = chromedp.Run(p.ctx, chromedp.Evaluate[[]float64](script, chromedp.EvalAwaitPromise)) // as in waitUntil
		return len(centre) == 2
	})
	return centre[0], centre[1]
}

// clickGuardScript takes an expression for an element. It cancels a click that misses the element or finds it busy,
// and the second click of a double-click unless that is on a button, since only buttons ignore one.
const clickGuardScript = `((guard) => Boolean(addEventListener("click", (event) => {
	if (!event.isTrusted) return;
	const element = %s;
	guard.hasHit ||= event.detail === 1 && Boolean(element?.contains(event.target)) && element.ariaBusy !== "true";
	if (guard.hasHit && (event.detail < 2 || event.target.closest("button"))) return;
	event.preventDefault();
	event.stopImmediatePropagation();
}, { capture: true, signal: guard.signal })))(window.clickGuard = Object.assign(new AbortController(), { hasHit: false }))`

// sendClicks delivers clickCount clicks to an element. A live update can move it between locate and the
// click, which then has no effect and is sent to the new position.
func (p *tab) sendClicks(selector, text string, clickCount int) {
	p.t.Helper()
	testbed.WaitUntil(p.t, fmt.Sprintf("a click on %s with %q", selector, text), func() bool {
		x, y := p.locate(selector, text)
		evaluate[bool](p, fmt.Sprintf(clickGuardScript, findElement(selector, text)))
		for index := range clickCount {
			p.run(chromedp.MouseClickXY(x, y, chromedp.ClickCount(index+1)))
		}
		// A click that loads another document makes this fail, or leaves it no guard.
		hasMissed, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool](`(window.clickGuard?.abort(), window.clickGuard?.hasHit === false)`))
		return !hasMissed
	})
}

func (p *tab) click(selector, text string) {
	p.t.Helper()
	p.sendClicks(selector, text, 1)
}

func (p *tab) doubleClick(selector, text string) {
	p.t.Helper()
	p.sendClicks(selector, text, 2)
}

// fill replaces the text of an input or a textarea, as a paste does.
func (p *tab) fill(selector, value string) {
	p.t.Helper()
	p.waitUntil(`((e) => e && (e.focus(), e.select(), document.activeElement === e))(%s)`, findElement(selector, ""))
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: value})
	testbed.Must(p.t, err)
}

func (p *tab) selectOption(selector, value string) {
	p.t.Helper()
	p.waitUntil(`((e, value) => e && [...e.options].some((option) => option.value === value) &&
		((e.value = value), ["input", "change"].map((type) => e.dispatchEvent(new Event(type, { bubbles: true })))))(%s, %s)`,
		findElement(selector, ""), quoteScript(value))
}

func (p *tab) typeText(text string) {
	p.t.Helper()
	for _, character := range text {
		p.pressKey(string(character))
	}
}

// pressKey sends a character with its key, as a keyboard does. chromedp.KeyEvent sends
// the character separately, even if the page has handled the key, so a terminal gets both.
func (p *tab) pressKey(key string, modifiers ...chromedp.Modifier) {
	p.t.Helper()
	events := kb.Encode([]rune(key)[0])
	down := *events[0]
	up := *events[len(events)-1]
	if len(events) == 3 && len(modifiers) == 0 {
		down.Text = events[1].Text
	}
	p.run(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		for _, event := range []input.DispatchKeyEventParams{down, up} {
			chromedp.KeyModifiers(modifiers...)(&event)
			if _, err := cdp.Call(ctx, target, input.DispatchKeyEvent, event); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (p *tab) setViewport(width, height int64) {
	p.t.Helper()
	p.run(chromedp.EmulateViewport(width, height))
}

// dropNextResponse makes the page's next POST to a URL that contains pathPart fail, after the server has handled it.
func (p *tab) dropNextResponse(pathPart string) {
	p.t.Helper()
	evaluate[bool](p, fmt.Sprintf(`((original) => Boolean(window.fetch = async (...args) => {
		const response = await original(...args);
		if ((args[1]?.method ?? args[0].method) !== "POST" || !response.url.includes(%s)) return response;
		window.fetch = original;
		throw new TypeError("Failed to fetch");
	}))(window.fetch.bind(window))`, quoteScript(pathPart)))
}

// closeConnections closes every connection between the browser and the dashboard. New ones are accepted.
func (p *tab) closeConnections() { p.proxy.closeConnections() }

// tcpProxy forwards loopback connections to a dashboard.
type tcpProxy struct {
	address string

	mu          sync.Mutex
	connections []net.Conn
}

// startProxy forwards to the address upstream on network, until the test ends.
func startProxy(t *testing.T, network, upstream string) *tcpProxy {
	t.Helper()
	return startProxyWithDialer(t, func() (net.Conn, error) { return net.Dial(network, upstream) })
}

func startProxyWithDialer(t *testing.T, dial func() (net.Conn, error)) *tcpProxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	proxy := &tcpProxy{address: listener.Addr().String()}
	t.Cleanup(func() {
		testbed.Must(t, listener.Close())
		proxy.closeConnections()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go proxy.forward(client, dial)
		}
	}()
	return proxy
}

func (p *tcpProxy) forward(client net.Conn, dial func() (net.Conn, error)) {
	defer func() { _ = client.Close() }()
	server, err := dial()
	if err != nil {
		return
	}
	p.mu.Lock()
	p.connections = append(p.connections, client, server)
	p.mu.Unlock()
	go func() {
		_, _ = io.Copy(server, client) // either side may close first
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (p *tcpProxy) closeConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, connection := range p.connections {
		_ = connection.Close() // it may be closed already
	}
	p.connections = nil
}
