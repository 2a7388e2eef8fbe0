package io.github.idraft.spring;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.mapper.Mapper;
import com.baomidou.mybatisplus.core.metadata.TableInfo;
import com.baomidou.mybatisplus.core.metadata.TableInfoHelper;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import io.github.idraft.IdraftClient;
import io.github.idraft.mybatis.IdraftIdentifierGenerator;
import io.github.idraft.mybatis.IdraftSequence;
import org.apache.ibatis.session.SqlSessionFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.ResolvableType;

/** Gives MyBatis-Plus its generator, and stops the start if an entity's {@link IdraftSequence} would be ignored. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(IdentifierGenerator.class)
final class MybatisPlusConfiguration {
  /** Null if the application has a generator of its own. */
  private IdraftIdentifierGenerator supplied;

  @Bean
  @ConditionalOnMissingBean(IdentifierGenerator.class)
  IdraftIdentifierGenerator idraftIdentifierGenerator(IdraftClient client) {
    supplied = new IdraftIdentifierGenerator(client);
    return supplied;
  }

  @Bean
  SmartInitializingSingleton idraftEntityCheck(
      ObjectProvider<SqlSessionFactory> factories, ObjectProvider<IdraftIdentifierGenerator> generators) {
    return () -> {
      boolean hasDelegate = generators.stream().anyMatch(generator -> generator != supplied);
      factories.forEach(factory -> checkEntities(factory, hasDelegate));
    };
  }

  /** With hasDelegate, the application has declared our generator itself, for its own to pass entities on to. */
  private static void checkEntities(SqlSessionFactory factory, boolean hasDelegate) {
    IdentifierGenerator generator =
        GlobalConfigUtils.getGlobalConfig(factory.getConfiguration()).getIdentifierGenerator();
    for (Class<?> mapper : factory.getConfiguration().getMapperRegistry().getMappers()) {
      Class<?> entity = ResolvableType.forClass(Mapper.class, mapper).resolveGeneric();
      if (entity != null && entity.isAnnotationPresent(IdraftSequence.class)) {
        checkEntity(entity, generator, hasDelegate);
      }
    }
  }

  private static void checkEntity(Class<?> entity, IdentifierGenerator generator, boolean hasDelegate) {
    String ignored = "the @IdraftSequence of " + entity.getName() + " would be ignored: ";
    TableInfo table = TableInfoHelper.getTableInfo(entity);
    IdType type = table.getIdType();
    if (type != IdType.ASSIGN_ID && type != IdType.ASSIGN_UUID) {
      throw new IllegalStateException(ignored + "it needs a @TableId of type ASSIGN_ID or ASSIGN_UUID");
    }
    IdraftIdentifierGenerator.checkKey(table);
    if (generator.getClass() == DefaultIdentifierGenerator.class) {
      throw new IllegalStateException(ignored + "its SqlSessionFactory uses MyBatis-Plus's own Snowflake IDs;"
          + " set an IdraftIdentifierGenerator in that factory's GlobalConfig");
    }
    if (!(generator instanceof IdraftIdentifierGenerator) && !hasDelegate) {
      throw new IllegalStateException(ignored + "its SqlSessionFactory uses " + generator.getClass().getName()
          + "; remove that generator, or declare an IdraftIdentifierGenerator bean and delegate to it");
    }
  }
}
