//go:build unix

package main

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Five field numbers of etcd's API stand in for its client and all that it imports.
const (
	etcdKeyField      = 1 // of PutRequest
	etcdHeaderField   = 1 // of every response
	etcdLeaderField   = 4 // of StatusResponse
	etcdMemberField   = 2 // of ResponseHeader
	etcdRevisionField = 3 // of ResponseHeader
)

var etcdPutRequest = protowire.AppendString(protowire.AppendTag(nil, etcdKeyField, protowire.BytesType), "id")

// etcdRevision puts an empty value, and returns the revision that this made.
func etcdRevision(ctx context.Context, conn *grpc.ClientConn) (int64, error) {
	reply, err := invoke(ctx, conn, "/etcdserverpb.KV/Put", etcdPutRequest)
	return int64(headerNumber(reply, etcdRevisionField)), err
}

func etcdLeads(ctx context.Context, conn *grpc.ClientConn) (bool, error) {
	reply, err := invoke(ctx, conn, "/etcdserverpb.Maintenance/Status", nil)
	leader, _ := protowire.ConsumeVarint(field(reply, etcdLeaderField))
	return leader != 0 && leader == headerNumber(reply, etcdMemberField), err
}

// invoke carries encoded messages as the unknown fields of empty ones.
func invoke(ctx context.Context, conn *grpc.ClientConn, method string, encoded []byte) ([]byte, error) {
	var request, reply emptypb.Empty
	request.ProtoReflect().SetUnknown(encoded)
	err := conn.Invoke(ctx, method, &request, &reply)
	return reply.ProtoReflect().GetUnknown(), err
}

func headerNumber(reply []byte, number protowire.Number) uint64 {
	header, _ := protowire.ConsumeBytes(field(reply, etcdHeaderField))
	value, _ := protowire.ConsumeVarint(field(header, number))
	return value
}

// field returns the encoded value of a field, or nil.
func field(message []byte, number protowire.Number) []byte {
	for {
		found, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if found == number {
			return message[protowire.SizeTag(number):size]
		}
		message = message[size:]
	}
}
