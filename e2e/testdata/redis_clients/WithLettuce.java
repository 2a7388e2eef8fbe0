import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisCommandExecutionException;
import java.util.function.Supplier;

/** Takes the steps of TestRedisLibraries with Lettuce. */
public class WithLettuce {
  public static void main(String[] args) throws Exception {
    String key = args[2], user = args[3].isEmpty() ? "" : ":" + args[3] + "@";
    try (var client = RedisClient.create("redis://" + user + args[0] + ":" + args[1]);
        var connection = client.connect()) {
      var r = connection.sync();
      System.out.println(r.incr(key) + " " + r.incrby(key, 10) + " " + r.get(key));

      var first = connection.async().incr(key);
      var second = connection.async().incr(key);
      System.out.println(first.get() + " " + second.get());

      r.multi();
      r.incr(key);
      r.get(key);
      var replies = r.exec();
      System.out.println(replies.get(0) + " " + replies.get(1));

      r.multi();
      r.incr(key);
      r.expire(key, 60);
      show(r::exec);

      r.multi();
      r.incr("unknown");
      r.incr(key);
      show(() -> r.exec().get(0));

      show(() -> r.incr("unknown"));
      System.out.println(r.incr(key));
    }
  }

  static void show(Supplier<?> call) {
    try {
      System.out.println(call.get());
    } catch (RedisCommandExecutionException e) {
      System.out.println(e.getMessage());
    }
  }
}
