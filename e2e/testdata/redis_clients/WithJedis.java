import java.util.function.Supplier;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.exceptions.JedisDataException;

/** Takes the steps of TestRedisLibraries with Jedis. */
public class WithJedis {
  public static void main(String[] args) {
    String key = args[2], user = args[3].isEmpty() ? "" : ":" + args[3] + "@";
    try (var r = RedisClient.create("redis://" + user + args[0] + ":" + args[1])) {
      System.out.println(r.incr(key) + " " + r.incrBy(key, 10) + " " + r.get(key));
      try (var p = r.pipelined()) {
        var first = p.incr(key);
        var second = p.incr(key);
        p.sync();
        System.out.println(first.get() + " " + second.get());
      }
      try (var t = r.multi()) {
        var id = t.incr(key);
        var value = t.get(key);
        t.exec();
        System.out.println(id.get() + " " + value.get());
      }
      try (var t = r.multi()) {
        t.incr(key);
        t.expire(key, 60);
        show(t::exec);
      }
      try (var t = r.multi()) {
        var id = t.incr("unknown");
        t.incr(key);
        t.exec();
        show(id::get);
      }
      show(() -> r.incr("unknown"));
      System.out.println(r.incr(key));
    }
  }

  static void show(Supplier<?> call) {
    try {
      System.out.println(call.get());
    } catch (JedisDataException e) {
      System.out.println(e.getMessage());
    }
  }
}
