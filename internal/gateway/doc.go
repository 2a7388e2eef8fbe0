// Package gateway serves the fronts other than gRPC: HTTP, with idraft's JSON API and
// the routes of Leaf and Tinyid; the status page; and the Redis protocol.
//
// # The path of a request
//
// A front only translates. It parses a request, makes one or more of idraft's unary
// gRPC calls with the caller's token, and writes the result in its own protocol. It
// knows nothing of Raft and grants no rights. So the same fronts run in two places,
// which differ only in [Config.Conn]:
//
//	on a node:    front -> package rpc, in memory -> the leader
//	in an agent:  front -> proxy -> a runway or a lease, or else the cluster
//
// On a node, package rpc authenticates, authorises and forwards each call, as it does
// for a gRPC client. An [Agent] runs beside an application. Its proxy serves sequences
// that promise no order from IDs that it has fetched ahead, even while the cluster is
// down, and passes all other calls on.
//
// A front checks a request in full before it asks for IDs, so a malformed one costs
// none. Some protocols cannot carry every sequence: INCR has no request key, and cannot
// return a UUID. To refuse those in time, the fronts cache each sequence's kind, mode
// and increment.
//
// # Retries
//
// The node, or the agent's client, retries through an election. A front allows that
// just under five seconds. The HTTP front then reports the failure, and retries nothing.
//
// The Redis front collects INCRs into batches: those that one connection has pipelined,
// and those of several connections that wait at the same moment. It asks the node to
// refuse requests one by one, so that a bad one does not fail the others. A batch that
// fails as a whole, as when the node is overloaded, is not sent again, with one exception:
// a shared batch has the deadline of its first connection, and if that passes, the
// connections that have time left join the next batch.
//
// No retry can repeat an ID. A failed call delivers none, and the next call gets new
// ones. At worst the cluster granted IDs whose reply was lost, which leaves a gap.
//
// # Errors
//
// Calls fail with an [ids.Reason], which each front maps to its own protocol: a status
// code and a JSON body under /v1, status 500 on Leaf's routes, status 200 with an error
// code or an empty body on Tinyid's, and a prefix such as NOPERM or TRYAGAIN in Redis.
//
// # Files and packages
//
//	gateway.go        starts and stops the fronts
//	agent.go          the agent: the fronts over a proxy
//	internal/backend  the calls that fronts make, and the cache of sequences
//	internal/httpapi  the HTTP front, its guard against web pages, and profiles
//	internal/page     the status page
//	internal/resp     the Redis front
//	internal/proxy    the agent's runways, leases and cache of tokens, and its watch for outages
package gateway
