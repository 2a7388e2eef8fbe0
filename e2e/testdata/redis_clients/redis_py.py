"""Takes the steps of TestRedisLibraries with redis-py."""

import sys

import redis

host, port, key, token, *dated = sys.argv[1:]


def show(call):
    try:
        print(call())
    except redis.exceptions.ExecAbortError as error:
        print("EXECABORT", error)  # redis-py strips the codes that have a class
    except redis.ResponseError as error:
        print(error)


r = redis.Redis(host, int(port), password=token or None)
if dated:
    for number, expires in (
        (r.incr(key), r.expire(key, 86400)),
        r.pipeline(transaction=False).incr(key).expire(key, 86400, nx=True).execute(),
        r.pipeline().incr(key).expireat(key, 1).execute(),
    ):
        print(number, str(expires).lower())
    print(int(r.get(key)))
    sys.exit()

print(r.incr(key), r.incrby(key, 10), int(r.get(key)))
print(*r.pipeline(transaction=False).incr(key).incr(key).execute())
print(*map(int, r.pipeline().incr(key).get(key).execute()))
show(r.pipeline().incr(key).expire(key, 60).execute)
show(r.pipeline().incr("unknown").incr(key).execute)
show(lambda: r.incr("unknown"))
print(r.incr(key))
