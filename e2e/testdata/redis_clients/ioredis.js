// Takes the steps of TestRedisLibraries with ioredis.
const Redis = require("ioredis");

const [host, port, key, password] = process.argv.slice(2);

// ioredis gives each reply of a pipeline or transaction as [error, value].
const values = (replies) =>
  replies.map(([error, value]) => {
    if (error) throw error;
    return value;
  });
const show = (promise) => promise.then(console.log, (error) => console.log(error.message));

async function main() {
  const r = new Redis({ host, port, password });
  console.log(await r.incr(key), await r.incrby(key, 10), await r.get(key));
  console.log(...values(await r.pipeline().incr(key).incr(key).exec()));
  console.log(...values(await r.multi().incr(key).get(key).exec()));
  await show(r.multi().incr(key).expire(key, 60).exec());
  await show(r.multi().incr("unknown").incr(key).exec().then(values));
  await show(r.incr("unknown"));
  console.log(await r.incr(key));
  await r.quit();
}

main();
