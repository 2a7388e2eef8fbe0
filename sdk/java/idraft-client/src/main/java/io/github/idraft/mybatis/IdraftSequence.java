package io.github.idraft.mybatis;

import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Names the sequence from which {@link IdraftIdentifierGenerator} takes the IDs of a MyBatis-Plus entity. */
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
public @interface IdraftSequence {
  /** The name of the sequence. */
  String value();
}
