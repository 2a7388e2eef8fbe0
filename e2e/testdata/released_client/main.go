// This program stands for an application that was written against a release. The
// upgrade test builds it within that release's source.
//
// For each line of input it prints the next ID of the counter named by its first
// argument, and an ID of the Snowflake sequence "events". The other arguments are
// endpoints.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/idraft/idraft/client"
)

func main() {
	// The short runway makes it depend on the cluster all the time.
	c, err := client.New(client.Config{Endpoints: os.Args[2:], Runway: 16 * time.Millisecond, Timeout: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	next := func(sequence string) int64 {
		id, err := c.Sequence(sequence).Next(context.Background())
		if err != nil {
			log.Fatalf("%s: %v", sequence, err)
		}
		return id
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		fmt.Println(next(os.Args[1]), next("events"))
	}
}
