// Package conformance drives the Go, Java and Python clients through the same scenarios. All
// of them share one real cluster and its sequences, and the checkers of the chaos suite judge
// their common history. It has only tests and a benchmark, which run if -clients names some:
//
//	go test ./chaos/conformance -clients go,python
//
// # Drivers
//
// The Go client is called in the test's own process. Every other client runs in a driver, from
// sdk/conformance, which gets the timeout of a call in seconds, a token, and the endpoints as
// its arguments. It reads calls from stdin, makes each on a thread of its own, and writes the
// answers to stdout in any order. A call is one line of fields with tabs between them:
//
//	number  method  sequence  count  scope  key  shard key
//
// The last three may be empty. These are the methods:
//
//   - next and next_text take one ID count times, and stop at the first error.
//   - next_n takes count IDs in one call.
//   - fork and bare_fork, in Python, are next in a child process. The second runs no Python hook.
//
// An answer has the number of its call, the IDs with spaces between them, and after an error
// the name of its reason, as in the HTTP API, and its message.
package conformance
