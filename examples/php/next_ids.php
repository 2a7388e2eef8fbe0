<?php
// Prints IDs from an idraft agent, through phpredis. The agent holds a runway of
// IDs, which PHP cannot keep between requests.
//
//     idraft agent --endpoints 127.0.0.1:7400 --redis-listen unix:/tmp/idraft.sock &
//     php examples/php/next_ids.php /tmp/idraft.sock demo 3

declare(strict_types=1);

// A failed allocation throws a RedisException. The return type also stops the
// false of any other error from being stored as ID 0.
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
