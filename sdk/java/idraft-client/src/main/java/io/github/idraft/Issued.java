package io.github.idraft;

import java.time.LocalDate;
import java.util.List;
import java.util.Optional;
import java.util.stream.LongStream;

/** The IDs of one call. They are all of one period. */
public final class Issued {
  private final List<Batch> batches;
  private final long shardKey;

  Issued(List<Batch> batches, long shardKey) {
    this.batches = batches;
    this.shardKey = shardKey;
  }

  /** Returns the IDs as numbers. It is empty for UUIDs, and for a format that is not digits alone. */
  public long[] numbers() {
    return batches.stream()
        .filter(Batch::hasNumbers)
        .flatMapToLong(batch -> LongStream.range(0, batch.count()).map(i -> batch.number(i, shardKey)))
        .toArray();
  }

  /** Returns the IDs as text. Without a prefix, a width or a format, that is their digits. */
  public List<String> texts() {
    return batches.stream()
        .flatMap(batch -> LongStream.range(0, batch.count()).mapToObj(i -> batch.text(i, shardKey)))
        .toList();
  }

  /** Returns the first day of the IDs' period, if the sequence resets. */
  public Optional<LocalDate> period() {
    return Optional.ofNullable(batches.get(0).period());
  }

  long firstNumber() {
    return batches.get(0).number(0, shardKey);
  }

  String firstText() {
    return batches.get(0).text(0, shardKey);
  }

  @Override
  public String toString() {
    return texts().toString();
  }
}
