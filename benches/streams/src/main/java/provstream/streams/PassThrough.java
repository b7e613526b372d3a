package provstream.streams;

import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;

/** Decodes and encodes each event, with no logic and no state. */
final class PassThrough extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
  @Override
  public void process(Record<byte[], byte[]> record) {
    context().forward(record.withValue(Wire.event(record.value()).toByteArray()));
  }
}
