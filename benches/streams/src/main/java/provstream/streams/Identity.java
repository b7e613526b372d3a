package provstream.streams;

import com.google.protobuf.ByteString;
import java.util.ArrayList;
import java.util.List;
import provstream.v1.Events.IdentityScope;
import provstream.v1.Events.ProvenanceObject;

/** A live object. It is stored as the object that would make it again. */
final class Identity {
  final ByteString id;
  final List<Tier> tiers = new ArrayList<>(2);

  /** Null until the event that makes it has resolved both of its objects. */
  IdentityScope scope;

  /** Whom it ends with, if its scope is TRACK_RELATED_OBJECT. */
  ByteString related = ByteString.EMPTY;

  Identity(ByteString id) {
    this.id = id;
  }

  static Identity decode(ByteString id, byte[] bytes) {
    ProvenanceObject stored = Wire.parse(ProvenanceObject.parser(), bytes);
    var identity = new Identity(id);
    Tier.of(stored).forEach(tier -> identity.tiers.add(tier.over(null)));
    identity.scope = stored.getIdentityScope();
    identity.related = stored.getPersistentIdentifier();
    return identity;
  }

  byte[] encode() {
    var stored = ProvenanceObject.newBuilder();
    tiers.forEach(tier -> tier.addTo(stored));
    return stored.setIdentityScope(scope).setPersistentIdentifier(related).build().toByteArray();
  }

  /** Null if it has none of that priority. */
  Tier tier(int priority) {
    for (Tier tier : tiers) {
      if (tier.priority() == priority) {
        return tier;
      }
    }
    return null;
  }
}
