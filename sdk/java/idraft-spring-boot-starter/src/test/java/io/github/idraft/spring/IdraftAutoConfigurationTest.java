package io.github.idraft.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.MybatisSqlSessionFactoryBuilder;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import io.github.idraft.IdraftClient;
import io.github.idraft.Sequence;
import io.github.idraft.mybatis.IdraftIdentifierGenerator;
import io.github.idraft.mybatis.IdraftSequence;
import io.github.idraft.testing.NeedsIdraft;
import io.github.idraft.testing.ServedNode;
import java.io.IOException;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.UnaryOperator;
import org.apache.ibatis.session.SqlSessionFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.FilteredClassLoader;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;

class IdraftAutoConfigurationTest {
  private final ApplicationContextRunner bare =
      new ApplicationContextRunner().withConfiguration(AutoConfigurations.of(IdraftAutoConfiguration.class));
  /** Its client makes no call, and so never connects. */
  private final ApplicationContextRunner configured = bare.withPropertyValues("idraft.endpoints=127.0.0.1:1");

  @IdraftSequence("carts")
  static class Cart {
    Long id;
  }

  @IdraftSequence("carts")
  static class Serial {
    @TableId(type = IdType.AUTO)
    Long id;
  }

  @IdraftSequence("carts")
  static class Primitive {
    long id;
  }

  interface Primitives extends BaseMapper<Primitive> {}

  interface Carts extends BaseMapper<Cart> {}

  interface Serials extends BaseMapper<Serial> {}

  @Test
  @ExtendWith(NeedsIdraft.class)
  void thePropertiesMakeAClientThatClosesWithTheContext(@TempDir Path dir) throws IOException {
    try (ServedNode node = new ServedNode(dir)) {
      node.admin("sequence", "create", "orders");
      String token = node.admin("token", "create", "shop", "--role", "allocate").strip();
      AtomicReference<Sequence> orders = new AtomicReference<>();
      bare.withPropertyValues("idraft.endpoints=" + node.endpoint(), "idraft.token=" + token,
              "idraft.trusted-certificates=" + node.ca(), "idraft.timeout=1m", "idraft.runway=0")
          .run(context -> {
            orders.set(context.getBean(IdraftClient.class).sequence("orders"));
            assertThat(orders.get().next()).isPositive();
            assertThat(context.getBean(IdraftProperties.class).toString()).doesNotContain(token);
          });
      // A runway would have taken the first thousand.
      assertThat(Long.parseLong(node.admin("next", "orders").strip())).isLessThan(1000);
      assertThatThrownBy(orders.get()::next).isInstanceOf(IllegalStateException.class);
    }
  }

  @Test
  void aMissingOrBadPropertyStopsTheStart() {
    bare.run(context -> assertThat(context).getFailure().hasMessageContaining("set idraft.endpoints"));
    configured.withPropertyValues("idraft.timeout=0")
        .run(context -> assertThat(context).getFailure().hasMessageContaining("timeout must be above zero"));
    configured.withPropertyValues("idraft.token=", "idraft.tls=true")
        .run(context -> assertThat(context).hasNotFailed());
  }

  @Test
  void backsOffForTheApplicationsOwnBeans() {
    IdraftClient client = IdraftClient.builder().endpoints("127.0.0.1:1").build();
    IdentifierGenerator generator = entity -> 1;
    bare.withBean(IdraftClient.class, () -> client).withBean(IdentifierGenerator.class, () -> generator)
        .run(context -> {
          assertThat(context.getBeansOfType(IdraftClient.class).values()).containsExactly(client);
          assertThat(context.getBeansOfType(IdentifierGenerator.class).values()).containsExactly(generator);
        });
  }

  @Test
  void needsNeitherHibernateNorMybatisPlus() {
    configured.withClassLoader(new FilteredClassLoader("org.hibernate", "com.baomidou", "org.apache.ibatis"))
        .run(context -> assertThat(context).hasSingleBean(IdraftClient.class)
            .doesNotHaveBean("idraftHibernateSetting").doesNotHaveBean("idraftIdentifierGenerator"));
  }

  private ApplicationContextRunner withFactory(Class<?> mapper, IdentifierGenerator generator) {
    MybatisConfiguration configuration = new MybatisConfiguration();
    GlobalConfigUtils.getGlobalConfig(configuration).setIdentifierGenerator(generator);
    configuration.addMapper(mapper);
    return configured.withBean(SqlSessionFactory.class,
        () -> new MybatisSqlSessionFactoryBuilder().build(configuration));
  }

  @Test
  void aSequenceThatWouldBeIgnoredStopsTheStart() {
    IdentifierGenerator ours = new IdraftIdentifierGenerator(null);
    withFactory(Carts.class, null)
        .run(context -> assertThat(context).getFailure().hasMessageContaining("own Snowflake"));
    withFactory(Primitives.class, ours)
        .run(context -> assertThat(context).getFailure().hasMessageContaining("use Long"));
    withFactory(Serials.class, ours)
        .run(context -> assertThat(context).getFailure().hasMessageContaining("ASSIGN_ID"));
    withFactory(Carts.class, ours).run(context -> assertThat(context).hasNotFailed());
  }

  @Test
  void anotherGeneratorNeedsOneOfOursThatTheApplicationDeclares() {
    IdentifierGenerator other = entity -> 1;
    ApplicationContextRunner inFactory = withFactory(Carts.class, other);
    ApplicationContextRunner asBean = inFactory.withBean(IdentifierGenerator.class, () -> other);
    inFactory.run(context -> assertThat(context).getFailure().hasMessageContaining("delegate"));
    asBean.run(context -> assertThat(context).getFailure().hasMessageContaining("delegate"));

    UnaryOperator<ApplicationContextRunner> declared = runner -> runner.withBean(
        "idraftIdentifierGenerator", IdraftIdentifierGenerator.class, () -> new IdraftIdentifierGenerator(null));
    asBean.with(declared).run(context -> assertThat(context).hasNotFailed());
    withFactory(Carts.class, null).with(declared)
        .run(context -> assertThat(context).getFailure().hasMessageContaining("own Snowflake"));
  }
}
