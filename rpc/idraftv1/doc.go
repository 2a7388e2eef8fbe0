// Package idraftv1 is idraft's gRPC API: the code generated from the .proto
// files under idraft/v1, and conversions to and from the types of package ids.
//
// Most Go programs want package client, which adds buffering and failover.
package idraftv1
