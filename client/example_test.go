package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

func Example() {
	endpoint, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	check(err)
	defer c.Close()
	check(c.Ensure(ctx, ids.DefineCounter("orders")))

	orders := c.Sequence("orders")
	id, err := orders.Next(ctx)
	check(err)
	more, err := orders.NextN(ctx, 3)
	check(err)
	fmt.Println(id, more)

	_, err = c.Sequence("odrers").Next(ctx)
	fmt.Println(errors.Is(err, ids.ErrNotFound))
	// Output:
	// 1 [2 3 4]
	// true
}

// A bulk load takes all its IDs in one request.
func ExampleSequence_Range() {
	endpoint, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	check(err)
	defer c.Close()
	check(c.Ensure(ctx, ids.DefineCounter("rows")))

	r, err := c.Sequence("rows").Range(ctx, 1_000_000)
	check(err)
	fmt.Println(r.First, r.Last())
	// Output: 1 1000000
}

// Repeating a key returns the same number. Choose a key that can be derived again
// after a crash, such as the name of an order.
func ExampleSequence_RangeWithKey() {
	endpoint, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	check(err)
	defer c.Close()
	definition := ids.DefineCounter("invoices")
	definition.Mode = ids.Gapless
	check(c.Ensure(ctx, definition))

	for _, order := range []string{"order-17", "order-18", "order-17"} {
		r, err := c.Sequence("invoices").RangeWithKey(ctx, order, 1)
		check(err)
		fmt.Println(order, r.First)
	}
	// Output:
	// order-17 1
	// order-18 2
	// order-17 1
}

// The client leases a worker by itself, and releases it on Close.
func Example_snowflake() {
	endpoint, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	check(err)
	defer c.Close()
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	check(err)
	check(c.Ensure(ctx, ids.DefineSnowflake("posts", layout)))

	id, err := c.Sequence("posts").Next(ctx)
	check(err)
	parts, err := layout.Decode(id)
	check(err)
	fmt.Println("made within the last minute:", time.Since(layout.Time(parts.Tick)) < time.Minute)
	// Output: made within the last minute: true
}

func ExampleSequence_NextText() {
	endpoint, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	check(err)
	defer c.Close()
	orders := ids.DefineCounter("orders")
	orders.Prefix, orders.Width = "order-", 10
	check(c.Ensure(ctx, orders))
	check(c.Ensure(ctx, ids.DefineUUID("sessions", 7)))

	order, err := c.Sequence("orders").NextText(ctx)
	check(err)
	session, err := c.Sequence("sessions").NextText(ctx)
	check(err)
	fmt.Println(order, len(session))
	// Output: order-0000000001 36
}

// Each tenant counts from 1 in each year, and a repeated key gets its old number.
func ExampleSequence_Issue() {
	endpoint, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	check(err)
	defer c.Close()
	definition := ids.DefineCounter("invoices")
	definition.Mode, definition.Reset, definition.Scoped = ids.Gapless, ids.Yearly, true
	definition.TextFormat = "{scope}-{yyyy}-{n:4}"
	check(c.Ensure(ctx, definition))

	for _, draft := range []struct{ tenant, id string }{{"acme", "17"}, {"zeta", "18"}, {"acme", "19"}, {"acme", "17"}} {
		issued, err := c.Sequence("invoices").Scope(draft.tenant).Issue(ctx, client.Request{Key: draft.id})
		check(err)
		fmt.Println(draft.id, strings.Replace(issued.Texts[0], fmt.Sprint(issued.Period.Year()), "YEAR", 1))
	}
	// Output:
	// 17 acme-YEAR-0001
	// 18 zeta-YEAR-0001
	// 19 acme-YEAR-0002
	// 17 acme-YEAR-0001
}

// An order's ID finds the same one of 16 tables as its user's ID.
func ExampleSequence_NextSharded() {
	endpoint, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	check(err)
	defer c.Close()
	definition := ids.DefineCounter("orders")
	definition.Shards = 16
	check(c.Ensure(ctx, definition))

	for _, user := range []int64{1005, 7, 1005} {
		order, err := c.Sequence("orders").NextSharded(ctx, user)
		check(err)
		fmt.Println(order, order%16, user%16)
	}
	// Output:
	// 29 13 13
	// 39 7 7
	// 61 13 13
}

// check stands in for the error handling of a real program.
func check(err error) {
	if err != nil {
		panic(err)
	}
}
