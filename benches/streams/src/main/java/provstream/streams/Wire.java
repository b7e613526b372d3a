package provstream.streams;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.Parser;
import com.google.protobuf.UnsafeByteOperations;
import com.google.protobuf.WireFormat;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import provstream.v1.Events.ProvenanceEvent;
import provstream.v1.Events.ProvenanceObject;

/** Reads and writes events, and decodes or encodes each as little as it can. */
final class Wire {
  private Wire() {}

  static ProvenanceEvent event(byte[] bytes) {
    return parse(ProvenanceEvent.parser(), bytes);
  }

  static <T> T parse(Parser<T> parser, byte[] bytes) {
    try {
      return parser.parseFrom(bytes);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Skips every other field. A waiting event is kept as bytes, a tenth of its decoded size. */
  static SortKey sortKey(byte[] bytes, long offset) {
    long boot = 0;
    long time = 0;
    try {
      var in = CodedInputStream.newInstance(bytes);
      for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
        switch (WireFormat.getTagFieldNumber(tag)) {
          case ProvenanceEvent.BOOT_ID_FIELD_NUMBER -> boot = in.readUInt64();
          case ProvenanceEvent.AGENT_MONOTONIC_TIME_FIELD_NUMBER -> time = in.readUInt64();
          default -> in.skipField(tag);
        }
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return new SortKey(boot, time, offset);
  }

  /** Messages that follow each other merge, so the event need not be encoded again. */
  static byte[] append(byte[] event, ProvenanceEvent more) {
    byte[] tail = more.toByteArray();
    byte[] both = Arrays.copyOf(event, event.length + tail.length);
    System.arraycopy(tail, 0, both, event.length, tail.length);
    return both;
  }

  static ProvenanceObject identified(ByteString id) {
    return ProvenanceObject.newBuilder().setPersistentIdentifier(id).build();
  }

  static ByteString wrap(byte[] bytes) {
    return UnsafeByteOperations.unsafeWrap(bytes);
  }
}
