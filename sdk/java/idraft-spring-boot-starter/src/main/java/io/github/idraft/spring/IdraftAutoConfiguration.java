package io.github.idraft.spring;

import io.github.idraft.IdraftClient;
import io.github.idraft.InvalidException;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.util.StringUtils;

/** Makes an {@link IdraftClient}, unless the application has its own, and hands it to Hibernate and MyBatis-Plus. */
// With Spring Cloud, MyBatis-Plus registers its Snowflake generator unless it finds another.
@AutoConfiguration(beforeName = "com.baomidou.mybatisplus.autoconfigure.IdentifierGeneratorAutoConfiguration")
@EnableConfigurationProperties(IdraftProperties.class)
@Import({HibernateConfiguration.class, MybatisPlusConfiguration.class})
public final class IdraftAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean
  IdraftClient idraftClient(IdraftProperties properties) {
    if (properties.endpoints().isEmpty()) {
      throw new InvalidException("set idraft.endpoints to the nodes' gRPC addresses, as in 127.0.0.1:7400");
    }
    IdraftClient.Builder builder = IdraftClient.builder()
        .endpoints(properties.endpoints().toArray(String[]::new))
        .timeout(properties.timeout())
        .runway(properties.runway());
    if (StringUtils.hasLength(properties.token())) {
      builder.token(properties.token());
    }
    if (properties.tls()) {
      builder.tls();
    }
    if (properties.trustedCertificates() != null) {
      builder.trustedCertificates(properties.trustedCertificates());
    }
    return builder.build();
  }
}
