package provstream.streams;

import com.google.protobuf.ByteString;
import java.util.List;
import provstream.v1.Events.IdentifierBehavior;
import provstream.v1.Events.IdentityOp;
import provstream.v1.Events.IdentityScope;
import provstream.v1.Events.ProvenanceEvent;
import provstream.v1.Events.ProvenanceObject;

/** Applies an event's ops and scopes to its agent's identities. */
final class Resolver {
  private enum Agreement {
    SAME,
    DOUBTFUL,
    DIFFERENT
  }

  private final Identities identities;
  private final Uuids uuids;

  Resolver(Identities identities, Uuids uuids) {
    this.identities = identities;
    this.uuids = uuids;
  }

  /** Gives an event that has only the identifiers. */
  ProvenanceEvent resolve(ProvenanceEvent event) {
    var identifiers = ProvenanceEvent.newBuilder();
    Identity source = null;
    Identity destination = null;
    if (event.hasSource()) {
      source = resolve(event.getSource(), event.getEventId(), 's');
      identifiers.setSource(Wire.identified(source.id));
    }
    if (event.hasDestination()) {
      destination = resolve(event.getDestination(), event.getEventId(), 'd');
      identifiers.setDestination(Wire.identified(destination.id));
    }
    IdentityScope ofSource = scopeIfNew(source, event.getSource());
    IdentityScope ofDestination =
        destination == source ? null : scopeIfNew(destination, event.getDestination());
    tie(source, ofSource, destination, ofDestination);
    tie(destination, ofDestination, source, ofSource);
    if (event.getSource().getIdentityOp() == IdentityOp.DESTROY) {
      identities.end(source);
    }
    if (event.getDestination().getIdentityOp() == IdentityOp.DESTROY) {
      identities.end(destination);
    }
    identities.save();
    return identifiers.build();
  }

  private Identity resolve(ProvenanceObject object, ByteString eventId, char side) {
    List<Tier> tiers = Tier.of(object);
    Identity match = match(tiers);
    if (match != null && object.getIdentityOp() != IdentityOp.CREATE) {
      identities.teach(match, tiers);
      return match;
    }
    ByteString id = uuids.of(identities.agent, eventId, side);
    if (tiers.isEmpty()) {
      return new Identity(id);
    }
    if (match != null && match.id.equals(id)) {
      return match;
    }
    identities.end(match);
    Identity made = identities.make(id);
    identities.teach(made, tiers);
    return made;
  }

  private Identity match(List<Tier> tiers) {
    for (int at = 0; at < tiers.size(); at++) {
      Identity holder = identities.holder(tiers.get(at).key());
      if (holder == null) {
        continue;
      }
      Agreement agreement = Agreement.SAME;
      for (int stronger = 0; stronger <= at; stronger++) {
        agreement = compare(tiers.get(stronger), holder);
        if (agreement == Agreement.DIFFERENT) {
          return null;
        }
      }
      if (agreement == Agreement.SAME) {
        return holder;
      }
    }
    return null;
  }

  private static Agreement compare(Tier tier, Identity identity) {
    Tier known = identity.tier(tier.priority());
    Agreement agreement = Agreement.SAME;
    if (known == null || known.knows(tier)) {
      return agreement;
    }
    for (List<Tier.Property> properties : List.of(tier.key().properties(), tier.others())) {
      for (Tier.Property property : properties) {
        Object value = known.valueOf(property.name());
        if (value == null || value.equals(property.value())) {
          continue;
        }
        if (property.behavior() != IdentifierBehavior.OPTIONAL_NONAUTHORITATIVE) {
          return Agreement.DIFFERENT;
        }
        agreement = Agreement.DOUBTFUL;
      }
    }
    return agreement;
  }

  private static IdentityScope scopeIfNew(Identity identity, ProvenanceObject object) {
    return identity != null && identity.scope == null ? object.getIdentityScope() : null;
  }

  private void tie(Identity made, IdentityScope scope, Identity other, IdentityScope ofOther) {
    if (scope == null || !identities.lives(made)) {
      return;
    }
    made.scope = scope;
    if (scope != IdentityScope.TRACK_RELATED_OBJECT) {
      return;
    }
    if (other == made || ofOther == scope || !identities.lives(other)) {
      made.scope = IdentityScope.UNTIL_POWER_OFF;
    } else {
      made.related = other.id;
      identities.tie(made);
    }
  }
}
