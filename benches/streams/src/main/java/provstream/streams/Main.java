package provstream.streams;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.Stores;

/**
 * Runs jobs one after another in one JVM, so that all but the first are warm.
 *
 * <p>It answers each line of input with one line. The name of a file of properties starts that job,
 * the next line stops it, and the line after that collects its garbage.
 */
public final class Main {
  private Main() {}

  public static void main(String[] args) throws IOException {
    var orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String job = orders.readLine(); job != null; job = orders.readLine()) {
      Properties settings = tuned();
      try (var reader = Files.newBufferedReader(Path.of(job))) {
        settings.load(reader);
      }
      run(settings, orders);
      orders.readLine();
      System.gc();
      System.out.println("collected");
    }
  }

  private static void run(Properties settings, BufferedReader orders) throws IOException {
    var restored = new LongAdder();
    var streams = new KafkaStreams(topology(settings, restored), settings);
    var announced = new AtomicBoolean();
    var clock = new RestoreClock();
    streams.setGlobalStateRestoreListener(clock);
    streams.setStateListener(
        (state, before) -> {
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          } else if (state == KafkaStreams.State.RUNNING && !announced.getAndSet(true)) {
            System.out.printf(
                "running with %d identities after %d ms%n", restored.sum(), clock.millis());
          }
        });
    streams.start();
    orders.readLine();
    streams.close(
        CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
    streams.cleanUp();
    System.out.println("stopped");
  }

  private static Properties tuned() {
    var settings = new Properties();
    settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 5000);
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
    settings.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, 2);
    settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 128 << 20);
    settings.put(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG, false);
    settings.put("producer.transaction.timeout.ms", 60_000);
    settings.put("producer.compression.type", "lz4");
    settings.put("producer.batch.size", 256 << 10);
    settings.put("producer.linger.ms", 1000);
    settings.put("consumer.max.poll.records", 5000);
    settings.put("consumer.max.partition.fetch.bytes", 512 << 10);
    settings.put("consumer.receive.buffer.bytes", -1);
    settings.put("producer.send.buffer.bytes", -1);
    return settings;
  }

  private static Topology topology(Properties settings, LongAdder restored) {
    String prefix = settings.getProperty("job.prefix");
    var topology = new Topology().addSource("raw", prefix + "RawEvents");
    if (settings.getProperty("job.name").equals("pass-through")) {
      topology.addProcessor("job", PassThrough::new, "raw");
    } else {
      topology.addProcessor("job", () -> new OrderAndResolve(restored), "raw");
      boolean onDisk = "rocksdb".equals(settings.getProperty("job.store"));
      for (String name : OrderAndResolve.STORES) {
        var store =
            onDisk ? Stores.persistentKeyValueStore(name) : Stores.inMemoryKeyValueStore(name);
        topology.addStateStore(
            Stores.keyValueStoreBuilder(store, Serdes.Bytes(), Serdes.ByteArray())
                .withCachingEnabled(),
            "job");
      }
    }
    return topology.addSink("processed", prefix + "ProcessedEvents", "job");
  }
}
