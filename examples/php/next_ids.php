<?php
// Prints IDs from an idraft agent, through phpredis. The agent buffers the IDs,
// since PHP keeps no state between requests.
//
//     idraft agent --endpoints 127.0.0.1:7400 --redis-listen unix:/tmp/idraft.sock &
//     php examples/php/next_ids.php /tmp/idraft.sock demo 3

declare(strict_types=1);

// A failed allocation throws a RedisException. On other errors phpredis returns
// false, which the int return type turns into a TypeError instead of ID 0.
function nextId(Redis $idraft, string $sequence): int
{
    return $idraft->incr($sequence);
}

if ($argc !== 4) {
    fwrite(STDERR, "usage: next_ids.php SOCKET SEQUENCE COUNT\n");
    exit(2);
}
[, $socket, $sequence, $count] = $argv;

try {
    $idraft = new Redis();
    $idraft->pconnect($socket);
    for ($i = 0; $i < (int) $count; $i++) {
        echo nextId($idraft, $sequence), "\n";
    }
} catch (RedisException $e) {
    fwrite(STDERR, "no ID: {$e->getMessage()}\n");
    exit(1);
}
