package e2b_test

import "testing"

func TestCommands(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) { newWorld(t).suite(sdk, "commands") })
}
