package idrafttest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/idraft/idraft/idrafttest"
)

// In a test, idrafttest.New(t, "testdata/sequences.yaml") starts the cluster and closes it.
func Example() {
	ctx := context.Background()
	cluster, err := idrafttest.Start(ctx, "testdata/sequences.yaml")
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	orders := cluster.Client.Sequence("orders")
	fmt.Println(orders.Next(ctx))
	fmt.Println(orders.Next(ctx))
	// Output:
	// 1000 <nil>
	// 1001 <nil>
}
