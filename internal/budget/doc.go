// Package budget bounds the memory and the connections that callers can make a node or an
// agent use. All fronts of a process share one [Budget]. Raft's traffic is outside it.
//
// The budget counts two kinds of bytes:
//
//   - Work is what a call needs until its reply is encoded. It is claimed before any ID
//     is taken, so a call that finds no room can wait briefly and then be refused. See
//     [Claim].
//   - Held bytes exist already, and only the caller can free them: replies that it has
//     not read, and requests that it has not finished or has sent ahead. They cannot be
//     refused, so when there are too many, the connections that hold them are closed. See
//     [Conn.Hold].
//
// A claim must leave room for many more of its size. So a flood of large calls never
// fills the budget, and smaller ones go on beside it. The smallest calls claim nothing:
// their cost is part of their connection's, and connections are bounded in number.
//
// Bulk work also takes turns for the processor, so that Raft and small calls do not queue
// behind it. See [Conn.TakeTurn].
//
// Only a connection's first call shows whose it is. So every connection is accepted, as a
// stranger, and takes one of its front's places only once its caller is known. Strangers
// have room of their own, in which a newcomer replaces the oldest. See [Conn.Admit].
package budget
