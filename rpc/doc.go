// Package rpc implements idraft's gRPC services. It is part of the idraft server and
// not for import; the API itself is in package idraftv1.
//
// # The path of a request
//
// A client may call any node. The HTTP and Redis fronts of a node make the same calls
// in memory, through [Server.Local]. Each call, and each message of the batching
// stream, takes these steps:
//
//  1. Authenticate. The authorizer turns the call's bearer token into rights. The
//     admin token from the node's file always works. Other tokens are replicated
//     state, and a node accepts one only while its copy of that state is at most a
//     few seconds old.
//  2. Authorise. The table policies says who may call the method. The call then claims
//     its memory from the node's budget, and its IDs are charged to the token's rate,
//     both before any is granted.
//  3. Validate. The handler refuses what it can tell is malformed.
//  4. Route. onLeader runs the rest of the handler here if this node leads, and
//     otherwise forwards the request to the same method on the leader. Status, Identify,
//     Found, Join, Backup, Restore, ClearAlarm and OpenCluster are never forwarded: the
//     node that was called answers them.
//  5. Record. The interceptor writes to the audit log if policies says so, maps the
//     error to a gRPC status, and counts the call. If the leader has refused a client
//     that is ahead of the cluster, it raises the alarm in the name of that client's token.
//
// A forwarded request travels over the peer port, whose handshake proves that the
// sender is a node of this cluster. It carries no token. The leader serves it with a
// second gRPC server that does not authorise, audit or count it, since the first node
// does, and that never forwards it again.
//
// # Retries inside a node
//
// During a failover there is no leader, or the node still believes in a dead one. The
// node that the client called hides this. When an attempt fails with
// [ids.ErrUnavailable], onLeader waits until the node hears of another leader, or for a
// short pause, and tries again. It gives up after five seconds, or just before the
// caller's deadline. No other error is retried, and the leader does not retry a
// forwarded request, so retries do not multiply.
//
// ErrUnavailable means that the outcome is unknown: the attempt may have been
// committed. So every request that goes through onLeader is safe to run twice:
//
//   - A request for IDs gets new ones. Those of the lost attempt reach nobody, which
//     leaves a gap and never a duplicate. A request on a gapless sequence carries a
//     key, and gets the same range again.
//   - CreateSequence, DeleteSequence and AcquireLease carry a request ID, by which the
//     FSM recognises a repeat. If the client sent none, the node makes one up before
//     its first attempt.
//   - A repeated RenewLease extends the same holder's lease once more.
//   - The other changes name the state that they want, such as a lower bound for the
//     next ID or a member to be gone, so a repeat finds nothing left to do.
//
// # Errors
//
// Handlers return errors that match an [ids.Reason]. The interceptor turns one into a
// gRPC status that has the reason's code and, in its details, the reason itself; any
// other error, or a panic, becomes INTERNAL. The forwarder and the in-memory connection
// turn a status back into the error, so a caller sees the same reason through any node
// and any front. A leader that cannot be reached is reported as ErrUnavailable.
//
// A batch fails as a whole if the budget has no room for it, if its outcome is unknown, or
// if the authorizer refuses a part of it and the caller has not set refuse_individually.
// Otherwise each of its requests gets its own range or its own error.
//
// # Files
//
//	server.go           the gRPC servers, and shutdown
//	health.go           the health service
//	meter.go            counts the bytes that gRPC queues for each connection
//	messages.go         decodes and encodes messages within the budget
//	policy.go           who may call each method, and whether it is audited
//	interceptor.go      what surrounds each call: audit log, metrics, error mapping
//	authorizer.go       tokens and their rights
//	admission.go        a call's place and memory in the budget
//	sequence_rights.go  the rights to sequences, and rates
//	limits.go           the patterns that limit what a reply may name
//	owner.go            whose shares a lease or a request key counts against
//	open.go             a node without an admin token, in a cluster that requires tokens
//	alarm.go            the alarm of a client that is ahead of the cluster
//	router.go           onLeader: forwarding, retries and their deadline
//	local.go            the in-memory connection for the other fronts
//	transfer.go         streams that carry a whole state
//
// The other files hold the handlers, by subject. To add a method, write its handler and
// give it a row in policies.
package rpc
