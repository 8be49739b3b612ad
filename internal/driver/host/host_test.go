package host_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, host.Driver{Agent: testenv.Program(t, "paddock-agent")})
}
