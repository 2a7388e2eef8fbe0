module github.com/idraft/idraft/bench

go 1.26.0

// idraft itself, with its gRPC, protobuf and x/sys, comes from go.work.
require (
	github.com/go-sql-driver/mysql v1.11.0
	github.com/go-zookeeper/zk v1.0.4
	github.com/jackc/pgx/v5 v5.13.0
)

require (
	filippo.io/edwards25519 v1.2.0 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	golang.org/x/text v0.41.0 // indirect
)
