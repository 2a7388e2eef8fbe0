<?php
// Takes the steps of TestRedisLibraries with Predis.

require 'Predis/Autoloader.php';
Predis\Autoloader::register();

[, $host, $port, $key, $token] = $argv;

function show(callable $call): void
{
    try {
        var_dump($call());
    } catch (Predis\Response\ServerException $e) {
        echo $e->getMessage(), "\n";
    }
}

$r = new Predis\Client(['host' => $host, 'port' => $port, 'password' => $token]);
echo $r->incr($key), ' ', $r->incrby($key, 10), ' ', $r->get($key), "\n";
echo implode(' ', $r->pipeline()->incr($key)->incr($key)->execute()), "\n";
echo implode(' ', $r->transaction()->incr($key)->get($key)->execute()), "\n";
show(fn () => $r->transaction()->incr($key)->expire($key, 60)->execute());
show(fn () => $r->transaction()->incr('unknown')->incr($key)->execute());
show(fn () => $r->incr('unknown'));
echo $r->incr($key), "\n";
