package provstream.streams;

import com.google.protobuf.ByteString;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import provstream.v1.Events.ProvenanceEvent;

/**
 * Orders and resolves one partition, by the processor's rules for events that are on time. It does
 * less than the processor: a late event is only marked, and nothing is validated or evicted.
 *
 * <p>It works on objects on the heap and writes each change through to a store, which it reads only
 * when it starts. That spares every event the lookups and the decoding of its state.
 */
final class OrderAndResolve implements Processor<byte[], byte[], byte[], byte[]> {
  static final List<String> STORES = List.of("held", "cursors", "identities");

  private static final int BUFFER_LIMIT = 5000;
  private static final long FLUSH_TIMEOUT_MS = 30_000;
  private static final ProvenanceEvent LATE = ProvenanceEvent.newBuilder().setLate(true).build();

  private final Map<Bytes, Agent> agents = new HashMap<>();
  private final ArrayDeque<Held> byArrival = new ArrayDeque<>();
  private final Uuids uuids = new Uuids();
  private final LongAdder restored;
  private ProcessorContext<byte[], byte[]> context;
  private HeldStore heldStore;
  private KeyValueStore<Bytes, byte[]> cursorStore;
  private KeyValueStore<Bytes, byte[]> identityStore;

  OrderAndResolve(LongAdder restored) {
    this.restored = restored;
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    heldStore = new HeldStore(context.getStateStore("held"));
    cursorStore = context.getStateStore("cursors");
    identityStore = context.getStateStore("identities");
    agents.clear();
    byArrival.clear();
    for (Held held : heldStore.restore()) {
      hold(agent(Agent.recordKey(Wire.event(held.event).getAgentId())), held);
    }
    restoreIdentities();
  }

  private void restoreIdentities() {
    try (var entries = identityStore.all()) {
      Identities identities = null;
      while (entries.hasNext()) {
        var entry = entries.next();
        var agent = ByteString.copyFrom(entry.key.get(), 0, Uuids.BYTES);
        if (identities == null || !identities.agent.equals(agent)) {
          identities = agent(Agent.recordKey(agent)).identities;
        }
        var id = ByteString.copyFrom(entry.key.get(), Uuids.BYTES, Uuids.BYTES);
        identities.restore(Identity.decode(id, entry.value));
        restored.increment();
      }
    }
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    long now = context.currentStreamTimeMs();
    releaseDue(now);
    Agent agent = agent(Bytes.wrap(record.key()));
    SortKey key = Wire.sortKey(record.value(), context.recordMetadata().orElseThrow().offset());
    if (agent.emitted != null && key.compareTo(agent.emitted) < 0) {
      context.forward(record.withValue(Wire.append(record.value(), LATE)));
    } else {
      var held = new Held(key, now, record.value());
      hold(agent, held);
      if (agent.buffer.size() > BUFFER_LIMIT) {
        releaseUpTo(agent.buffer.peek());
      }
      if (held.event != null) {
        heldStore.add(held);
      }
    }
    heldStore.settle();
  }

  private Agent agent(Bytes recordKey) {
    Agent agent = agents.get(recordKey);
    if (agent == null) {
      agent = new Agent(recordKey, identityStore, uuids);
      byte[] cursor = cursorStore.get(recordKey);
      agent.emitted = cursor == null ? null : SortKey.read(ByteBuffer.wrap(cursor));
      agents.put(recordKey, agent);
    }
    return agent;
  }

  private void hold(Agent agent, Held held) {
    held.agent = agent;
    agent.buffer.add(held);
    byArrival.add(held);
  }

  private void releaseDue(long now) {
    for (Held oldest = byArrival.peek(); oldest != null; oldest = byArrival.peek()) {
      if (oldest.event != null) {
        if (oldest.logTime > now - FLUSH_TIMEOUT_MS) {
          return;
        }
        releaseUpTo(oldest);
      }
      byArrival.remove();
    }
  }

  private void releaseUpTo(Held last) {
    Agent agent = last.agent;
    while (last.event != null) {
      Held held = agent.buffer.remove();
      if (agent.emitted != null && agent.emitted.boot() != held.key.boot()) {
        agent.identities.reboot();
      }
      agent.emitted = held.key;
      ProvenanceEvent event = Wire.event(held.event);
      byte[] value =
          event.getLate() ? event.toBuilder().clearLate().build().toByteArray() : held.event;
      value = Wire.append(value, agent.resolver.resolve(event));
      context.forward(new Record<>(agent.recordKey.get(), value, held.logTime));
      heldStore.remove(held);
      held.event = null;
    }
    cursorStore.put(agent.recordKey, last.key.write(ByteBuffer.allocate(SortKey.BYTES)).array());
  }
}
