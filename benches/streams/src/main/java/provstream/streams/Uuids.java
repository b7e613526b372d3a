package provstream.streams;

import com.google.protobuf.ByteString;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;

/** Makes version 5 UUIDs, which the JDK does not. For one thread. */
final class Uuids {
  static final int BYTES = 16;

  private final MessageDigest sha1;

  Uuids() {
    try {
      sha1 = MessageDigest.getInstance("SHA-1");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException(e);
    }
  }

  ByteString of(ByteString agent, ByteString event, char side) {
    sha1.update(agent.toByteArray());
    sha1.update(event.toByteArray());
    sha1.update((byte) side);
    byte[] hash = sha1.digest();
    hash[6] = (byte) (hash[6] & 0x0f | 0x50);
    hash[8] = (byte) (hash[8] & 0x3f | 0x80);
    return ByteString.copyFrom(hash, 0, BYTES);
  }
}
