package exchange

import (
	"crypto/sha256"
	"fmt"
	"io"
)

// Installed is where the image of the template base has the program.
const Installed = "/usr/local/bin/paddock-render"

// Mark returns the name of the empty file by which an image says that it has just this program.
func Mark(program io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, program)
	return fmt.Sprintf("/usr/local/bin/.paddock-render-%x", sum.Sum(nil)), err
}
