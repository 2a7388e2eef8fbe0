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

  /**
   * Refuses a primitive key. It is never null, so MyBatis-Plus would take its 0 for a preset ID, and insertOrUpdate
   * would write each new entity over the last.
   */
  public static void checkKey(TableInfo table) {
    if (table.getKeyType().isPrimitive()) {
      throw new InvalidException("the key of " + table.getEntityType().getName() + " is a primitive "
          + table.getKeyType() + ", whose 0 MyBatis-Plus takes for a preset ID; use Long");
    }
  }

  /** Also asks for a key of 0, since only {@link #nextId} can see whether it is a primitive that nobody set. */
  @Override
  public boolean assignId(Object key) {
    return IdentifierGenerator.super.assignId(key) || key instanceof Number number && number.longValue() == 0;
  }

  @Override
  public Long nextId(Object entity) {
    TableInfo table = entity == null ? null : TableInfoHelper.getTableInfo(entity.getClass());
    if (table == null || !table.havePK()) {
      return sequenceOf(entity).next();
    }
    checkKey(table);
    if (table.getPropertyValue(entity, table.getKeyProperty()) instanceof Number preset && preset.longValue() == 0) {
      return 0L;
    }
    long id = sequenceOf(entity).next();
    if (id > Integer.MAX_VALUE && table.getKeyType() == Integer.class) {
      // MyBatis-Plus would keep the low 32 bits, which repeat.
      throw new ExhaustedException("the ID " + id + " does not fit the Integer of " + entity.getClass().getName());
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
