package live

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// countInterrupts prints the number of SIGINTs that arrive within 500 ms of the first.
const countInterrupts = `let count = 0;
process.on('SIGINT', () => count++ || setTimeout(() => { console.log('interrupts: ' + count); process.exit(5); }, 500));
setTimeout(() => {}, 60_000);
console.log('ready');`

func openPseudoTerminal(t *testing.T) (controller, terminal *os.File) {
	controller, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, controller.Close()) })
	require.NoError(t, unix.IoctlSetPointerInt(int(controller.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(controller.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	return controller, terminal
}

func TestInterruptReachesTheCommandOnce(t *testing.T) {
	for name, isKeyPress := range map[string]bool{"Ctrl-C": true, "kill without a terminal": false} {
		t.Run(name, func(t *testing.T) {
			controller, terminal := openPseudoTerminal(t)
			command := exec.CommandContext(t.Context(), harness.Path("bin/genai-validator"), "run", "--", "node", "--eval", countInterrupts)
			command.Stdin, command.Stdout, command.Stderr = terminal, terminal, terminal
			command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: isKeyPress}
			require.NoError(t, command.Start())
			require.NoError(t, terminal.Close())
			reader := bufio.NewReader(controller)
			for line := ""; !strings.Contains(line, "ready"); {
				var err error
				line, err = reader.ReadString('\n')
				require.NoError(t, err)
			}
			if isKeyPress {
				_, err := controller.WriteString("\x03")
				require.NoError(t, err)
			} else {
				require.NoError(t, command.Process.Signal(os.Interrupt))
			}
			// Reading ends with EIO once the terminal is closed.
			output, _ := io.ReadAll(reader)
			require.Error(t, command.Wait())
			assert.Equal(t, 5, command.ProcessState.ExitCode())
			assert.Contains(t, string(output), "interrupts: 1")
			assert.Contains(t, string(output), "no spans were received")
		})
	}
}
