package io.github.idraft.hibernate;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.hibernate.annotations.IdGeneratorType;
import org.hibernate.annotations.ValueGenerationType;

/**
 * Takes an entity's {@code @Id}, or another of its fields, from idraft: a number for a {@code Long}, an {@code Integer}
 * or their primitives, and the text form for a {@code String} or a {@code UUID}. The ID is known before the insert, so
 * Hibernate can batch inserts.
 *
 * <p>The client is the value of Hibernate's setting {@link IdraftIdGenerator#CLIENT}, which the Spring Boot starter
 * supplies.
 */
@IdGeneratorType(IdraftIdGenerator.class)
@ValueGenerationType(generatedBy = IdraftIdGenerator.class)
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.FIELD, ElementType.METHOD})
public @interface IdraftId {
  /** The name of the sequence. */
  String value();
}
