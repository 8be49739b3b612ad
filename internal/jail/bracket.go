package jail

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// BracketCommand is the argument that makes the helper run Bracket.
const BracketCommand = "bracket"

// Bracket sends first on the socket that is descriptor 3, prints the answer, and sends last once its input has ended. The
// daemon uses it for what must be undone even if the daemon is killed. An answer is one small message.
func Bracket(first, last string) error {
	socket, answer := os.NewFile(3, "socket"), make([]byte, 4096)
	if _, err := socket.WriteString(first); err != nil {
		return err
	}
	n, err := socket.Read(answer)
	if err != nil {
		return err
	}
	signal.Ignore(unix.SIGPIPE, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	_, _ = os.Stdout.Write(answer[:n]) // the daemon may be gone
	_ = Idle()
	if _, err = socket.WriteString(last); err == nil {
		_, err = socket.Read(answer)
	}
	return err
}
