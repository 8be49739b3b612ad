package cli

import (
	"os"
	"os/signal"
)

func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt)
	return signals
}

func describeSignal(os.Signal) (name string, asksToEnd bool) { return "SIGINT", true }

// watchSize never fires: Windows has no signal for it.
func watchSize() <-chan os.Signal { return nil }

func inBackground() bool { return false }

func readInput(buf []byte) (int, error) { return os.Stdin.Read(buf) }
