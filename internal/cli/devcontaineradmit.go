package cli

import (
	"context"
	"errors"

	"github.com/paddock-sandbox/paddock/client"
)

// admitDevcontainer refuses a devcontainer that asks for more than the caller has allowed.
func (a *app) admitDevcontainer(context.Context, code, createFlags, *client.CreateRequest) error {
	return errors.New("this build cannot start a devcontainer")
}
