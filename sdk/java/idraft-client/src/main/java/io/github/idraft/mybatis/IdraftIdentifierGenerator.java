package io.github.idraft.mybatis;

import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.metadata.TableInfo;
import com.baomidou.mybatisplus.core.metadata.TableInfoHelper;
import io.github.idraft.ExhaustedException;
import io.github.idraft.IdraftClient;
import io.github.idraft.InvalidException;
import io.github.idraft.Sequence;

/**
 * Takes each entity's ID from its {@link IdraftSequence}: a number for {@code IdType.ASSIGN_ID}, and the text form for
 * {@code IdType.ASSIGN_UUID}. An entity that names no sequence is refused, and gets no ID of MyBatis-Plus's own.
 */
public final class IdraftIdentifierGenerator implements IdentifierGenerator {
  private final IdraftClient client;

  public IdraftIdentifierGenerator(IdraftClient client) {
    this.client = client;
  }

  @Override
  public Long nextId(Object entity) {
    long id = sequenceOf(entity).next();
    if (id > Integer.MAX_VALUE) {
      // MyBatis-Plus would keep the low 32 bits, which repeat.
      TableInfo table = TableInfoHelper.getTableInfo(entity.getClass());
      if (table != null && (table.getKeyType() == Integer.class || table.getKeyType() == int.class)) {
        throw new ExhaustedException("the ID " + id + " does not fit the Integer of " + entity.getClass().getName());
      }
    }
    return id;
  }

  @Override
  public String nextUUID(Object entity) {
    return sequenceOf(entity).nextText();
  }

  private Sequence sequenceOf(Object entity) {
    if (entity == null) {
      throw new InvalidException("IdWorker.getId() names no sequence; call IdraftClient.sequence(name).next()");
    }
    IdraftSequence sequence = entity.getClass().getAnnotation(IdraftSequence.class);
    if (sequence == null) {
      throw new InvalidException(entity.getClass().getName() + " needs an ID, but has no @IdraftSequence");
    }
    return client.sequence(sequence.value());
  }
}
