// Package auth says who a caller is and what it may do, and holds the TLS
// settings of every front. It is part of the idraft server and not for import.
package auth
