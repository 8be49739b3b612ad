package driver

// Elective is a Driver that does nothing until the operator sets it up, and is then the default for the code that it can hold.
type Elective interface {
	// IsSetUp never changes. While it is false, Probe says how to set it up.
	IsSetUp() bool
	// Floor says how the operator can give it a kernel of its own, in words that complete "have the operator".
	Floor() string
}
