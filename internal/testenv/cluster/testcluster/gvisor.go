package main

import (
	"context"
	"errors"
)

func installGVisor(context.Context, string, string) error { return errors.ErrUnsupported }
