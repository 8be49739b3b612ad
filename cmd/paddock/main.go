// Command paddock runs code that nobody has read in a sandbox, and hands the
// work back as git commits. It is a thin client of paddockd.
package main

import (
	"os"

	"github.com/paddock-sandbox/paddock/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
