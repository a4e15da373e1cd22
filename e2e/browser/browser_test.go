// Package browser uses the HTML report in headless Chromium and Firefox. Both are
// driven through WebDriver BiDi.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

type object = map[string]any

// An engine says how to start a browser that reaches nothing but loopback.
type engine struct {
	name string
	// programs are the names that the program may have, and packages its Debian packages.
	programs []string
	packages string
	// setUp returns the program's arguments and the session's capabilities.
	setUp func(tb testing.TB, port string, dark bool) ([]string, object)
}

var engines = []engine{
	{"chromium", []string{"chromedriver"}, "chromium and chromium-driver", setUpChromium},
	{"firefox", []string{"firefox-esr", "firefox"}, "firefox-esr", setUpFirefox},
}

func setUpChromium(tb testing.TB, port string, dark bool) ([]string, object) {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--disable-component-update", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + tb.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	if dark {
		args = append(args, "--blink-settings=preferredColorScheme=0")
	}
	return []string{"--port=" + port}, object{"goog:chromeOptions": object{"args": args}}
}

func setUpFirefox(tb testing.TB, port string, dark bool) ([]string, object) {
	scheme := 1
	if dark {
		scheme = 0
	}
	profile := tb.TempDir()
	preferences := fmt.Sprintf(`user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("layout.css.prefers-color-scheme.content-override", %d);
`, scheme)
	require.NoError(tb, os.WriteFile(filepath.Join(profile, "user.js"), []byte(preferences), 0o600))
	return []string{"--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", port}, object{}
}

// requireProgram returns the path of the first of programs that is installed. If none is, it skips the test, or
// fails it in CI.
func requireProgram(tb testing.TB, packages string, programs ...string) string {
	for _, name := range programs {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	require.Empty(tb, os.Getenv("CI"), "install %s", packages)
	tb.Skipf("install %s", packages)
	return ""
}

// A browser is a session with one tab.
type browser struct {
	socket  *websocket.Conn
	context string
	lastID  int
	// requests has the URLs that pages requested, and errors has the errors that they logged.
	requests, errors []string
}

func (e engine) start(tb testing.TB, dark bool) *browser {
	program, address := requireProgram(tb, e.packages, e.programs...), harness.FindFreeAddress(tb)
	_, port, err := net.SplitHostPort(address)
	require.NoError(tb, err)
	args, capabilities := e.setUp(tb, port, dark)
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), "HOME="+tb.TempDir())
	// A browser is many processes, which end together as a group.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(tb, command.Start())
	tb.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	})

	b := &browser{}
	harness.WaitUntil(tb, e.name+" to listen", func() bool {
		b.socket, _, err = websocket.Dial(tb.Context(), "ws://"+address+"/session", nil) //nolint:bodyclose // Dial closes it.
		return err == nil
	})
	tb.Cleanup(func() { _ = b.socket.CloseNow() })
	b.socket.SetReadLimit(-1)
	b.call(tb, "session.new", object{"capabilities": object{"alwaysMatch": capabilities}}, nil)
	b.call(tb, "session.subscribe", object{"events": []string{"log.entryAdded", "network.beforeRequestSent"}}, nil)
	var created struct{ Context string }
	b.call(tb, "browsingContext.create", object{"type": "tab"}, &created)
	b.context = created.Context
	return b
}

// call sends a command, and records the events that arrive before its response.
func (b *browser) call(tb testing.TB, method string, params object, result any) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), harness.Timeout)
	defer cancel()
	b.lastID++
	require.NoError(tb, wsjson.Write(ctx, b.socket, object{"id": b.lastID, "method": method, "params": params}))
	for {
		var message struct {
			ID             int
			Error, Message string
			Result         json.RawMessage
			Params         struct {
				Context, Level, Text string
				Source               struct{ Context string }
				Request              struct{ URL string }
			}
		}
		require.NoError(tb, wsjson.Read(ctx, b.socket, &message), method)
		switch event := message.Params; {
		case message.ID == b.lastID:
			require.Empty(tb, message.Error, "%s: %s", method, message.Message)
			if result != nil {
				require.NoError(tb, json.Unmarshal(message.Result, result))
			}
			return
		case event.Context == b.context && event.Request.URL != "":
			b.requests = append(b.requests, event.Request.URL)
		case event.Source.Context == b.context && event.Level == "error":
			b.errors = append(b.errors, event.Text)
		}
	}
}
