<?php
// Takes the steps of TestRedisLibraries with phpredis.

[, $host, $port, $key, $token] = $argv;

function show(callable $call): void
{
    try {
        var_dump($call());
    } catch (RedisException $e) {
        echo $e->getMessage(), "\n";
    }
}

$r = new Redis();
$r->connect($host, (int) $port);
if ($token !== '') {
    $r->auth($token);
}
echo $r->incr($key), ' ', $r->incrBy($key, 10), ' ', $r->get($key), "\n";
echo implode(' ', $r->pipeline()->incr($key)->incr($key)->exec()), "\n";
echo implode(' ', $r->multi()->incr($key)->get($key)->exec()), "\n";
show(fn () => $r->multi()->incr($key)->expire($key, 60)->exec());
show(fn () => $r->multi()->incr('unknown')->incr($key)->exec());
show(fn () => $r->incr('unknown'));
echo $r->incr($key), "\n";
