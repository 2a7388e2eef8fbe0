// Prints four IDs as ioredis gives them by default, and four with stringNumbers.
const Redis = require("ioredis");

const [host, port, key] = process.argv.slice(2);

async function main() {
  for (const options of [{}, { stringNumbers: true }]) {
    const r = new Redis({ host, port, ...options });
    const ids = await Promise.all([r.incr(key), r.incr(key), r.incr(key), r.incr(key)]);
    console.log(ids.join(" "));
    await r.quit();
  }
}

main();
