package provstream.streams;

import java.nio.ByteBuffer;
import org.apache.kafka.common.utils.Bytes;

/** An event in a reorder buffer. */
final class Held implements Comparable<Held> {
  final SortKey key;
  final long logTime;

  /** Null once it has been released. */
  byte[] event;

  /** Its key in the store, once it has one. */
  Bytes slot;

  Agent agent;

  Held(SortKey key, long logTime, byte[] event) {
    this.key = key;
    this.logTime = logTime;
    this.event = event;
  }

  static Held decode(byte[] stored) {
    var in = ByteBuffer.wrap(stored);
    var held = new Held(SortKey.read(in), in.getLong(), new byte[in.remaining()]);
    in.get(held.event);
    return held;
  }

  byte[] encode() {
    var out = ByteBuffer.allocate(SortKey.BYTES + Long.BYTES + event.length);
    return key.write(out).putLong(logTime).put(event).array();
  }

  @Override
  public int compareTo(Held other) {
    return key.compareTo(other.key);
  }
}
