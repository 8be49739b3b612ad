// Package client is the Go client of Paddock's HTTP API, and the definition of
// that API's types. The paddock command uses nothing else.
//
// [New] reaches the user's own daemon, or with a URL and a key, any other.
// [Client.Create] returns a sandbox that can run a command at once.
// [Client.Exec] runs one to its end, [Client.Open] streams one, and
// [Client.Detach] leaves one running. [Client.Remove] saves the work and ends
// the sandbox; if the program dies first, the sandbox's idle clock does that.
//
// Wherever a method takes an id, a sandbox's name or a unique prefix of its id
// does as well.
//
// An error that the daemon reported is an [*Error]. [CodeOf] gives its class, and
// [RetryAfter] says whether to try again. No method retries by itself. A command
// that fails is not an error: see [Exit].
package client
