package io.github.idraft.hibernate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.idraft.IdraftClient;
import io.github.idraft.NotFoundException;
import io.github.idraft.PatientClients;
import io.github.idraft.testing.DevCluster;
import io.github.idraft.testing.NeedsIdraft;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import java.io.IOException;
import java.util.stream.Stream;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

/** Hibernate without Spring. */
@ExtendWith(NeedsIdraft.class)
class IdraftIdTest {
  private static DevCluster cluster;
  private static IdraftClient client;

  @Entity(name = "Cart")
  static class Cart {
    @Id @IdraftId("carts")
    long id;
  }

  @Entity(name = "Ticket")
  static class Ticket {
    private String code;

    @Id @IdraftId("tickets")
    String getCode() {
      return code;
    }

    void setCode(String code) {
      this.code = code;
    }
  }

  @Entity(name = "Misspelt")
  static class Misspelt {
    @Id @IdraftId("crats")
    Long id;
  }

  @Entity(name = "Narrow")
  static class Narrow {
    @Id @IdraftId("carts")
    Integer id;
  }

  @BeforeAll
  static void start() throws IOException {
    cluster = new DevCluster(1, "sequences: [{name: carts, start: 500}, {name: tickets, prefix: T-, width: 3}]");
    client = PatientClients.buffered(cluster);
  }

  @AfterAll
  static void stop() {
    client.close();
    cluster.close();
  }

  private static SessionFactory factory(Object setting, Class<?>... entities) {
    Configuration configuration = new Configuration()
        .setProperty("hibernate.connection.url", "jdbc:h2:mem:hibernate")
        .setProperty("hibernate.hbm2ddl.auto", "create-drop")
        .setProperty("hibernate.jdbc.batch_size", "50")
        .setProperty("hibernate.generate_statistics", "true");
    configuration.getProperties().put(IdraftIdGenerator.CLIENT, setting);
    Stream.of(entities).forEach(configuration::addAnnotatedClass);
    return configuration.buildSessionFactory();
  }

  @Test
  void givesNumbersAndTextsAndLetsInsertsBeBatched() {
    try (SessionFactory factory = factory(client, Cart.class, Ticket.class)) {
      factory.inTransaction(session -> {
        Stream.generate(Cart::new).limit(50).forEach(session::persist);
        session.persist(new Ticket());
      });
      assertThat(factory.getStatistics().getPrepareStatementCount()).isEqualTo(2);
      factory.inSession(session -> {
        assertThat(session.createQuery("select id from Cart order by id", Long.class).list())
            .hasSize(50).startsWith(500L).endsWith(549L);
        assertThat(session.createQuery("select code from Ticket", String.class).list()).containsExactly("T-001");
      });
    }
  }

  @Test
  void aRefusalReachesTheCaller() {
    try (SessionFactory factory = factory(client, Misspelt.class)) {
      assertThatThrownBy(() -> factory.inTransaction(session -> session.persist(new Misspelt())))
          .isInstanceOf(NotFoundException.class);
    }
  }

  @Test
  void aWrongTypeOrNoClientStopsTheStart() {
    assertThatThrownBy(() -> factory(client, Narrow.class)).hasStackTraceContaining("Narrow.id must be a long");
    assertThatThrownBy(() -> factory("127.0.0.1:7400", Cart.class)).hasStackTraceContaining("needs an IdraftClient");
  }
}
