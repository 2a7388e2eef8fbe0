// Command goredis takes the steps of TestRedisLibraries with go-redis.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

func main() {
	ctx, key := context.Background(), os.Args[3]
	r := redis.NewClient(&redis.Options{Addr: net.JoinHostPort(os.Args[1], os.Args[2]), Password: os.Args[4]})
	defer r.Close()
	if len(os.Args) > 5 {
		dated(ctx, r, key)
		return
	}

	fmt.Println(must(r.Incr(ctx, key).Result()), must(r.IncrBy(ctx, key, 10).Result()), must(r.Get(ctx, key).Result()))

	p := r.Pipeline()
	first, second := p.Incr(ctx, key), p.Incr(ctx, key)
	must(p.Exec(ctx))
	fmt.Println(first.Val(), second.Val())

	p = r.TxPipeline()
	id, value := p.Incr(ctx, key), p.Get(ctx, key)
	must(p.Exec(ctx))
	fmt.Println(id.Val(), value.Val())

	p = r.TxPipeline()
	p.Incr(ctx, key)
	p.Expire(ctx, key, time.Minute)
	_, err := p.Exec(ctx)
	fmt.Println(err)

	p = r.TxPipeline()
	p.Incr(ctx, "unknown")
	p.Incr(ctx, key)
	_, err = p.Exec(ctx)
	fmt.Println(err)

	fmt.Println(r.Incr(ctx, "unknown").Err())
	fmt.Println(must(r.Incr(ctx, key).Result()))
}

func dated(ctx context.Context, r *redis.Client, key string) {
	fmt.Println(must(r.Incr(ctx, key).Result()), must(r.Expire(ctx, key, 24*time.Hour).Result()))
	for _, p := range []redis.Pipeliner{r.Pipeline(), r.TxPipeline()} {
		number, expires := p.Incr(ctx, key), p.ExpireNX(ctx, key, 24*time.Hour)
		must(p.Exec(ctx))
		fmt.Println(number.Val(), expires.Val())
	}
	fmt.Println(must(r.Get(ctx, key).Result()))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
