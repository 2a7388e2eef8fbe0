package io.github.idraft.spring;

import io.github.idraft.IdraftClient;
import io.github.idraft.hibernate.IdraftIdGenerator;
import org.hibernate.SessionFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.orm.jpa.AbstractEntityManagerFactoryBean;

/** Puts the client in the settings of every entity manager factory, also one that the application defines itself. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass({SessionFactory.class, AbstractEntityManagerFactoryBean.class})
final class HibernateConfiguration {
  @Bean
  static BeanPostProcessor idraftHibernateSetting(ObjectProvider<IdraftClient> client) {
    return new BeanPostProcessor() {
      @Override
      public Object postProcessBeforeInitialization(Object bean, String name) {
        if (bean instanceof AbstractEntityManagerFactoryBean factory) {
          factory.getJpaPropertyMap().computeIfAbsent(IdraftIdGenerator.CLIENT, setting -> client.getIfUnique());
        }
        return bean;
      }
    };
  }
}
