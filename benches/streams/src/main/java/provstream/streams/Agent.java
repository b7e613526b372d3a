package provstream.streams;

import com.google.protobuf.ByteString;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.PriorityQueue;
import java.util.UUID;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.KeyValueStore;

/** One host's reorder buffer and identities. */
final class Agent {
  final PriorityQueue<Held> buffer = new PriorityQueue<>();
  final Bytes recordKey;
  final Identities identities;
  final Resolver resolver;

  /** The highest sort key emitted, if any. */
  SortKey emitted;

  Agent(Bytes recordKey, KeyValueStore<Bytes, byte[]> store, Uuids uuids) {
    this.recordKey = recordKey;
    var id = UUID.fromString(new String(recordKey.get(), StandardCharsets.US_ASCII));
    var bytes = ByteBuffer.allocate(Uuids.BYTES);
    bytes.putLong(id.getMostSignificantBits()).putLong(id.getLeastSignificantBits());
    identities = new Identities(Wire.wrap(bytes.array()), store);
    resolver = new Resolver(identities, uuids);
  }

  static Bytes recordKey(ByteString id) {
    ByteBuffer bytes = id.asReadOnlyByteBuffer();
    String text = new UUID(bytes.getLong(), bytes.getLong()).toString();
    return Bytes.wrap(text.getBytes(StandardCharsets.US_ASCII));
  }
}
