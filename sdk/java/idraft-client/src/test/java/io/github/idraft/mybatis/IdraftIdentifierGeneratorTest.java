package io.github.idraft.mybatis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.MybatisSqlSessionFactoryBuilder;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import io.github.idraft.ExhaustedException;
import io.github.idraft.IdraftClient;
import io.github.idraft.InvalidException;
import io.github.idraft.PatientClients;
import io.github.idraft.testing.DevCluster;
import io.github.idraft.testing.NeedsIdraft;
import java.io.IOException;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.stream.Stream;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.SqlSession;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;
import org.h2.jdbcx.JdbcConnectionPool;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** MyBatis-Plus without Spring. */
@ExtendWith(NeedsIdraft.class)
class IdraftIdentifierGeneratorTest {
  private static DevCluster cluster;
  private static IdraftClient client;
  private static SqlSession session;

  @IdraftSequence("carts")
  static class Cart {
    Long id;
  }

  @IdraftSequence("tickets")
  static class Ticket {
    @TableId(type = IdType.ASSIGN_UUID)
    String id;
  }

  @IdraftSequence("narrow")
  static class Narrow {
    Integer id;
  }

  @IdraftSequence("carts")
  static class Primitive {
    long id;
  }

  static class Plain {
    Long id;
  }

  interface Carts extends BaseMapper<Cart> {}

  interface Tickets extends BaseMapper<Ticket> {}

  interface Narrows extends BaseMapper<Narrow> {}

  interface Primitives extends BaseMapper<Primitive> {}

  interface Plains extends BaseMapper<Plain> {}

  @BeforeAll
  static void start() throws IOException, SQLException {
    cluster = new DevCluster(1, """
        sequences:
          - {name: carts, start: 5000000000}
          - {name: tickets, prefix: T-}
          - {name: narrow, start: 2147483647}
        """);
    client = PatientClients.buffered(cluster);

    var database = JdbcConnectionPool.create("jdbc:h2:mem:mybatis", "", "");
    var configuration = new MybatisConfiguration(new Environment("test", new JdbcTransactionFactory(), database));
    GlobalConfigUtils.getGlobalConfig(configuration).setIdentifierGenerator(new IdraftIdentifierGenerator(client));
    Stream.of(Carts.class, Tickets.class, Narrows.class, Primitives.class, Plains.class)
        .forEach(configuration::addMapper);
    session = new MybatisSqlSessionFactoryBuilder().build(configuration).openSession();
    try (Statement statement = session.getConnection().createStatement()) {
      statement.execute("create table cart (id bigint); create table ticket (id text);"
          + "create table narrow (id int); create table primitive (id bigint); create table plain (id bigint)");
    }
  }

  @AfterAll
  static void stop() {
    session.close();
    client.close();
    cluster.close();
  }

  @Test
  void givesNumbersAndTexts() {
    session.getMapper(Carts.class).insert(new Cart());
    session.getMapper(Tickets.class).insert(new Ticket());
    assertThat(session.getMapper(Carts.class).selectList(null)).map(cart -> cart.id).containsExactly(5_000_000_000L);
    assertThat(session.getMapper(Tickets.class).selectList(null)).map(ticket -> ticket.id).containsExactly("T-1");
  }

  @Test
  void neverFallsBackToItsOwnSnowflake() {
    assertThatThrownBy(() -> session.getMapper(Plains.class).insert(new Plain()))
        .hasRootCauseInstanceOf(InvalidException.class).hasMessageContaining("Plain needs an ID");
    assertThatThrownBy(IdWorker::getId).isInstanceOf(InvalidException.class);
  }

  @Test
  void aPrimitiveKeyIsRefusedBeforeARowHasTheKeyZero() {
    Primitives primitives = session.getMapper(Primitives.class);
    assertThatThrownBy(() -> primitives.insert(new Primitive()))
        .hasRootCauseInstanceOf(InvalidException.class).hasMessageContaining("use Long");
    assertThat(primitives.selectList(null)).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(longs = {0, 7})
  void aPresetKeyIsKept(long preset) {
    Plain plain = new Plain();
    plain.id = preset;
    session.getMapper(Plains.class).insert(plain);
    assertThat(plain.id).isEqualTo(preset);
  }

  @Test
  void neverCutsAnIdToAnInteger() {
    Narrows narrows = session.getMapper(Narrows.class);
    narrows.insert(new Narrow());
    assertThatThrownBy(() -> narrows.insert(new Narrow())).hasRootCauseInstanceOf(ExhaustedException.class);
    assertThat(narrows.selectList(null)).map(narrow -> narrow.id).containsExactly(Integer.MAX_VALUE);
  }
}
