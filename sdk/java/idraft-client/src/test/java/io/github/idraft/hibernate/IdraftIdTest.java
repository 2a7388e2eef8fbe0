package io.github.idraft.hibernate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.idraft.ExhaustedException;
import io.github.idraft.IdraftClient;
import io.github.idraft.InvalidException;
import io.github.idraft.NotFoundException;
import io.github.idraft.PatientClients;
import io.github.idraft.testing.DevCluster;
import io.github.idraft.testing.NeedsIdraft;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.IdClass;
import jakarta.persistence.MappedSuperclass;
import jakarta.persistence.PersistenceException;
import java.io.IOException;
import java.io.Serializable;
import java.util.UUID;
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
    @Id @IdraftId("narrow")
    Integer id;
  }

  @Entity(name = "Fraction")
  static class Fraction {
    @Id @IdraftId("carts")
    Double id;
  }

  @Entity(name = "Visit")
  static class Visit {
    @Id @IdraftId("visits")
    UUID id;
  }

  @Entity(name = "NoUuid")
  static class NoUuid {
    @Id @IdraftId("dashes")
    UUID id;
  }

  @MappedSuperclass
  static class Base<T extends Serializable> {
    @Id @IdraftId("items")
    T id;
  }

  @Entity(name = "Numbered")
  static class Numbered extends Base<Long> {}

  @Entity(name = "Named")
  static class Named extends Base<String> {}

  record LineKey(String shop, Long id) implements Serializable {}

  @Entity(name = "Line")
  @IdClass(LineKey.class)
  static class Line {
    @Id
    String shop = "north";
    @Id @IdraftId("lines")
    Long id;
  }

  @Entity(name = "Sale")
  static class Sale {
    @Id @IdraftId("sales")
    Long id;
    @IdraftId("receipts")
    String receipt;
    @IdraftId("numbers")
    int number;
    String product;
  }

  @BeforeAll
  static void start() throws IOException {
    cluster = new DevCluster(1, """
        sequences:
          - {name: carts, start: 500}
          - {name: tickets, prefix: T-, width: 3}
          - {name: narrow, start: 2147483647}
          - {name: visits, uuid: v7}
          - {name: dashes, prefix: 1-2-3-4-}
          - {name: items}
          - {name: lines}
          - {name: sales}
          - {name: numbers}
          - {name: receipts, prefix: R-}
        """);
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

  private static <T> T persist(SessionFactory factory, T entity) {
    factory.inTransaction(session -> session.persist(entity));
    return entity;
  }

  @Test
  void neverCutsAnIdToAnInteger() {
    try (SessionFactory factory = factory(client, Narrow.class)) {
      assertThat(persist(factory, new Narrow()).id).isEqualTo(Integer.MAX_VALUE);
      assertThatThrownBy(() -> persist(factory, new Narrow())).isInstanceOf(ExhaustedException.class);
    }
  }

  @Test
  void givesUuidsOnlyFromASequenceOfThem() {
    try (SessionFactory factory = factory(client, Visit.class, NoUuid.class)) {
      assertThat(persist(factory, new Visit()).id.version()).isEqualTo(7);
      assertThatThrownBy(() -> persist(factory, new NoUuid())).isInstanceOf(InvalidException.class)
          .hasMessageContaining("1-2-3-4-1");
    }
  }

  @Test
  void aGenericIdHasTheTypeThatEachEntityGivesIt() {
    try (SessionFactory factory = factory(client, Numbered.class, Named.class)) {
      assertThat(persist(factory, new Numbered()).id).isEqualTo(1L);
      assertThat(persist(factory, new Named()).id).isEqualTo("2");
    }
  }

  @Test
  void fillsOnePartOfACompositeKey() {
    try (SessionFactory factory = factory(client, Line.class)) {
      assertThat(persist(factory, new Line()).id).isEqualTo(1L);
      factory.inSession(session -> assertThat(session.find(Line.class, new LineKey("north", 1L))).isNotNull());
    }
  }

  @Test
  void fillsAFieldBesideTheKeyAtTheInsertOnly() {
    try (SessionFactory factory = factory(client, Sale.class)) {
      Sale imported = new Sale();
      imported.receipt = "OLD-9";
      assertThat(persist(factory, imported).receipt).isEqualTo("OLD-9");

      Sale sale = persist(factory, new Sale());
      assertThat(sale.number).isEqualTo(2);
      factory.inTransaction(session -> session.find(Sale.class, sale.id).product = "tea");
      factory.inSession(session -> assertThat(session.find(Sale.class, sale.id).receipt).isEqualTo("R-1"));
    }
  }

  @Test
  void aPresetKeyIsRefusedOrReplaced() {
    try (SessionFactory factory = factory(client, Visit.class)) {
      UUID preset = new UUID(1, 1);
      Visit visit = new Visit();
      visit.id = preset;
      assertThatThrownBy(() -> persist(factory, visit)).isInstanceOf(PersistenceException.class);
      assertThatThrownBy(() -> factory.inTransaction(session -> session.merge(visit)))
          .isInstanceOf(PersistenceException.class);
      factory.inStatelessTransaction(session -> session.insert(visit));
      assertThat(visit.id).isNotEqualTo(preset);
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
    assertThatThrownBy(() -> factory(client, Fraction.class)).hasStackTraceContaining("Fraction.id must be a Long");
    assertThatThrownBy(() -> factory("127.0.0.1:7400", Cart.class)).hasStackTraceContaining("needs an IdraftClient");
  }
}
