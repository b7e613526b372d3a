package provstream.streams;

import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Keeps waiting events safe: Kafka Streams commits the offset of every record that it has read.
 *
 * <p>An event takes over the key of one that has left. The store's cache merges the writes to a
 * key, so only those events that are still waiting at a commit reach the changelog.
 */
final class HeldStore {
  private final KeyValueStore<Bytes, byte[]> store;
  private final ArrayDeque<Bytes> vacated = new ArrayDeque<>();
  private final ArrayDeque<Bytes> deleted = new ArrayDeque<>();
  private int slots;

  HeldStore(KeyValueStore<Bytes, byte[]> store) {
    this.store = store;
  }

  /** In the order in which they came. */
  List<Held> restore() {
    var all = new ArrayList<Held>();
    try (var entries = store.all()) {
      entries.forEachRemaining(
          entry -> {
            Held held = Held.decode(entry.value);
            held.slot = entry.key;
            slots = Math.max(slots, ByteBuffer.wrap(entry.key.get()).getInt() + 1);
            all.add(held);
          });
    }
    all.sort(Comparator.comparingLong(held -> held.key.offset()));
    return all;
  }

  void add(Held held) {
    held.slot = vacated.isEmpty() ? deleted.poll() : vacated.pop();
    if (held.slot == null) {
      held.slot = Bytes.wrap(ByteBuffer.allocate(Integer.BYTES).putInt(slots++).array());
    }
    store.put(held.slot, held.encode());
  }

  void remove(Held held) {
    if (held.slot != null) {
      vacated.push(held.slot);
    }
  }

  /** Deletes the removed events whose keys nobody has taken over. */
  void settle() {
    while (!vacated.isEmpty()) {
      deleted.push(vacated.pop());
      store.put(deleted.peek(), null);
    }
  }
}
