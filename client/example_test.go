package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/client"
)

func Example() {
	ctx := context.Background()
	c, err := client.New(client.Config{})
	check(err)
	defer c.Close()

	s, err := c.Create(ctx, client.CreateRequest{TTLSeconds: 300})
	check(err)
	result, err := c.Exec(ctx, s.ID, client.ExecRequest{Command: client.Command{Cmd: "tr a-z A-Z; exit 3"}, Stdin: "hello\n"})
	check(err)
	fmt.Print(result.Stdout, result.ExitCode)
	_, err = c.Remove(ctx, s.ID)
	check(err)
	// Output:
	// HELLO
	// 3
}

func ExampleClient_Create_idempotent() {
	ctx := context.Background()
	c, err := client.New(client.Config{})
	check(err)
	defer c.Close()

	// A webhook that is delivered twice gets one sandbox.
	request := client.CreateRequest{IdempotencyKey: "delivery-42"}
	first, err := c.Create(ctx, request)
	check(err)
	second, err := c.Create(ctx, request)
	check(err)
	fmt.Println(first.ID == second.ID)
	_, err = c.Remove(ctx, first.ID)
	check(err)
	// Output: true
}

func ExampleClient_Open() {
	ctx, c, id, remove := newSandbox()
	defer remove()

	stream, err := c.Open(ctx, id, client.StartRequest{Command: client.Command{Argv: []string{"sort"}}, OpenStdin: true})
	check(err)
	defer stream.Close()
	_, err = io.WriteString(stream, "pear\napple\n")
	check(errors.Join(err, stream.CloseInput()))
	for {
		event, err := stream.Next()
		check(err)
		if event.Exit != nil {
			fmt.Println("exit", event.Exit.ExitCode)
			return
		}
		fmt.Print(string(event.Data))
	}
	// Output:
	// apple
	// pear
	// exit 0
}

func ExampleClient_WriteFile() {
	ctx, c, id, remove := newSandbox()
	defer remove()

	_, err := c.WriteFile(ctx, id, "src/notes.txt", strings.NewReader("hello\n"), 0)
	check(err)
	files, err := c.ListDir(ctx, id, "src")
	check(err)
	fmt.Println(files[0].Name, files[0].SizeBytes)
	content, err := c.ReadFile(ctx, id, "src/notes.txt")
	check(err)
	defer content.Close()
	_, err = io.Copy(os.Stdout, content)
	check(err)
	// Output:
	// notes.txt 6
	// hello
}

func ExampleClient_Watch() {
	ctx, c, id, remove := newSandbox()
	defer remove()

	changes, err := c.Watch(ctx, id, ".", true)
	check(err)
	defer changes.Close()
	_, err = c.Detach(ctx, id, client.StartRequest{Command: client.Command{Cmd: "mkdir build"}})
	check(err)
	change, err := changes.Next()
	check(err)
	fmt.Println(change.Type, change.Path)
	// Output: create build
}

func ExampleClient_Events() {
	ctx, c, id, remove := newSandbox()
	defer remove()

	events, err := c.Events(ctx, client.EventOptions{Sandbox: id})
	check(err)
	defer events.Close()
	_, err = c.Detach(ctx, id, client.StartRequest{Command: client.Command{Cmd: "exit 7"}})
	check(err)
	for {
		event, err := events.Next()
		check(err)
		if event.Exit != nil {
			fmt.Println(event.Action, event.Exit.ExitCode)
			return
		}
		fmt.Println(event.Action, event.Command.Cmd)
	}
	// Output:
	// command.start exit 7
	// command.exit 7
}

func ExampleCodeOf() {
	c, err := client.New(client.Config{})
	check(err)
	defer c.Close()

	_, err = c.Get(context.Background(), "no-such-sandbox")
	fmt.Println(client.CodeOf(err) == client.CodeNotFound)
	// Output: true
}

func newSandbox() (ctx context.Context, c *client.Client, id string, remove func()) {
	ctx = context.Background()
	c, err := client.New(client.Config{})
	check(err)
	s, err := c.Create(ctx, client.CreateRequest{})
	check(err)
	return ctx, c, s.ID, func() {
		defer c.Close()
		_, err := c.Discard(ctx, s.ID)
		check(err)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
