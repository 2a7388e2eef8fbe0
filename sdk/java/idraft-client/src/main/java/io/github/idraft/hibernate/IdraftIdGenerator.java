package io.github.idraft.hibernate;

import io.github.idraft.ExhaustedException;
import io.github.idraft.IdraftClient;
import io.github.idraft.InvalidException;
import io.github.idraft.Sequence;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.util.EnumSet;
import java.util.UUID;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.hibernate.MappingException;
import org.hibernate.engine.config.spi.ConfigurationService;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.generator.AnnotationBasedGenerator;
import org.hibernate.generator.BeforeExecutionGenerator;
import org.hibernate.generator.EventType;
import org.hibernate.generator.EventTypeSets;
import org.hibernate.generator.GeneratorCreationContext;
import org.hibernate.mapping.Property;

/** The generator behind {@link IdraftId}. Hibernate makes one for each such ID. */
public final class IdraftIdGenerator implements BeforeExecutionGenerator, AnnotationBasedGenerator<IdraftId> {
  /** The Hibernate setting whose value is the {@link IdraftClient}. Whoever made the client closes it. */
  public static final String CLIENT = "idraft.client";

  private static final long serialVersionUID = 1L;
  private static final Pattern UUID_TEXT = Pattern.compile("\\p{XDigit}{8}(-\\p{XDigit}{4}){3}-\\p{XDigit}{12}");

  private String field;
  private transient Sequence sequence;
  private transient Supplier<Object> nextValue;

  @Override
  @SuppressWarnings({"deprecation", "removal"}) // Hibernate 6 has only this form.
  public void initialize(IdraftId annotation, Member member, GeneratorCreationContext context) {
    field = "the @IdraftId " + member.getDeclaringClass().getName() + "." + member.getName();
    Class<?> type = boxedType(member, context.getProperty());
    if (type == Long.class) {
      nextValue = () -> sequence.next();
    } else if (type == Integer.class) {
      nextValue = this::nextInteger;
    } else if (type == String.class) {
      nextValue = () -> sequence.nextText();
    } else if (type == UUID.class) {
      nextValue = this::nextUuid;
    } else {
      throw new MappingException(field + " must be a Long, an Integer, a String or a UUID, not " + type.getName());
    }
    Object setting = context.getServiceRegistry().requireService(ConfigurationService.class).getSettings().get(CLIENT);
    if (!(setting instanceof IdraftClient client)) {
      throw new MappingException(field + " needs an IdraftClient as the value of the Hibernate setting " + CLIENT);
    }
    sequence = client.sequence(annotation.value());
  }

  /** The property knows what a type variable stands for, but Hibernate 6 gives none for a part of an @IdClass. */
  private static Class<?> boxedType(Member member, Property property) {
    if (property != null) {
      return property.getType().getReturnedClass();
    }
    Class<?> declared = member instanceof Field part ? part.getType() : ((Method) member).getReturnType();
    return MethodType.methodType(declared).wrap().returnType();
  }

  @Override
  public Object generate(SharedSessionContractImplementor session, Object owner, Object current, EventType event) {
    // A field beside the key keeps its value. So does a part of an @IdClass, for which Hibernate asks a second time.
    boolean unset = current == null || current instanceof Number number && number.longValue() == 0;
    return unset ? nextValue.get() : current;
  }

  private int nextInteger() {
    long id = sequence.next();
    if (id > Integer.MAX_VALUE) {
      throw new ExhaustedException(field + " is an Integer, and cannot hold the ID " + id);
    }
    return (int) id;
  }

  private UUID nextUuid() {
    String id = sequence.nextText();
    // UUID.fromString takes other texts too, and may turn two of them into one UUID.
    if (!UUID_TEXT.matcher(id).matches()) {
      throw new InvalidException(field + " is a UUID, but its sequence gave " + id);
    }
    return UUID.fromString(id);
  }

  @Override
  public EnumSet<EventType> getEventTypes() {
    return EventTypeSets.INSERT_ONLY;
  }
}
