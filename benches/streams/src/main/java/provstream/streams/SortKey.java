package provstream.streams;

import java.nio.ByteBuffer;

/** The order in which an agent's events are emitted. */
record SortKey(long boot, long time, long offset) implements Comparable<SortKey> {
  static final int BYTES = 3 * Long.BYTES;

  static SortKey read(ByteBuffer in) {
    return new SortKey(in.getLong(), in.getLong(), in.getLong());
  }

  ByteBuffer write(ByteBuffer out) {
    return out.putLong(boot).putLong(time).putLong(offset);
  }

  @Override
  public int compareTo(SortKey other) {
    if (boot != other.boot) {
      return Long.compare(boot, other.boot);
    }
    return time != other.time
        ? Long.compareUnsigned(time, other.time)
        : Long.compare(offset, other.offset);
  }
}
