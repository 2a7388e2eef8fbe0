package io.github.idraft.hibernate;

import io.github.idraft.IdraftClient;
import io.github.idraft.Sequence;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.util.EnumSet;
import org.hibernate.MappingException;
import org.hibernate.engine.config.spi.ConfigurationService;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.generator.AnnotationBasedGenerator;
import org.hibernate.generator.BeforeExecutionGenerator;
import org.hibernate.generator.EventType;
import org.hibernate.generator.EventTypeSets;
import org.hibernate.generator.GeneratorCreationContext;

/** The generator behind {@link IdraftId}. Hibernate makes one for each such ID. */
public final class IdraftIdGenerator implements BeforeExecutionGenerator, AnnotationBasedGenerator<IdraftId> {
  /** The Hibernate setting whose value is the {@link IdraftClient}. Whoever made the client closes it. */
  public static final String CLIENT = "idraft.client";

  private static final long serialVersionUID = 1L;

  private transient Sequence sequence;
  private boolean text;

  @Override
  @SuppressWarnings({"deprecation", "removal"}) // Hibernate 6 has only this form.
  public void initialize(IdraftId annotation, Member member, GeneratorCreationContext context) {
    String id = "the @IdraftId " + member.getDeclaringClass().getName() + "." + member.getName();
    Class<?> type = member instanceof Field field ? field.getType() : ((Method) member).getReturnType();
    text = type == String.class;
    if (!text && type != Long.class && type != long.class) {
      throw new MappingException(id + " must be a long, a Long or a String, not " + type.getName());
    }
    Object setting = context.getServiceRegistry().requireService(ConfigurationService.class).getSettings().get(CLIENT);
    if (!(setting instanceof IdraftClient client)) {
      throw new MappingException(id + " needs an IdraftClient as the value of the Hibernate setting " + CLIENT);
    }
    sequence = client.sequence(annotation.value());
  }

  @Override
  public Object generate(SharedSessionContractImplementor session, Object owner, Object current, EventType event) {
    return text ? sequence.nextText() : sequence.next();
  }

  @Override
  public EnumSet<EventType> getEventTypes() {
    return EventTypeSets.INSERT_ONLY;
  }
}
