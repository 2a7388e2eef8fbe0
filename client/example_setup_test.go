package client_test

import "github.com/idraft/idraft/client"

// startCluster stands in for a running cluster.
func startCluster() (endpoint string, stop func()) { return client.StartFakeNode() }

func must(err error) {
	if err != nil {
		panic(err)
	}
}
