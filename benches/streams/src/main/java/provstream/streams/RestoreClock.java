package provstream.streams;

import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.processor.StateRestoreListener;

/** Starts with the first store's restore, so that joining the group does not count. */
final class RestoreClock implements StateRestoreListener {
  private final AtomicLong began = new AtomicLong();

  long millis() {
    return began.get() == 0 ? 0 : (System.nanoTime() - began.get()) / 1_000_000;
  }

  @Override
  public void onRestoreStart(TopicPartition partition, String store, long start, long end) {
    began.compareAndSet(0, System.nanoTime());
  }

  @Override
  public void onBatchRestored(TopicPartition partition, String store, long end, long records) {}

  @Override
  public void onRestoreEnd(TopicPartition partition, String store, long records) {}
}
