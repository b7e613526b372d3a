package provstream.streams;

import com.google.protobuf.ByteString;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.KeyValueStore;
import provstream.v1.Events.IdentityScope;

/** One agent's live identities, by key and by UUID. The store has one record for each. */
final class Identities {
  final ByteString agent;

  private final KeyValueStore<Bytes, byte[]> store;
  private final Map<Tier.Key, Identity> holders = new HashMap<>();
  private final Map<ByteString, Identity> live = new HashMap<>();
  private final Map<ByteString, Set<Identity>> dependents = new HashMap<>();
  private final List<Identity> changed = new ArrayList<>(0);

  Identities(ByteString agent, KeyValueStore<Bytes, byte[]> store) {
    this.agent = agent;
    this.store = store;
  }

  Identity holder(Tier.Key key) {
    return holders.get(key);
  }

  boolean lives(Identity identity) {
    return identity != null && live.get(identity.id) == identity;
  }

  Identity make(ByteString id) {
    end(live.get(id));
    var identity = new Identity(id);
    live.put(id, identity);
    return identity;
  }

  /** The identity takes the object's keys and learns its properties. */
  void teach(Identity identity, List<Tier> object) {
    List<Identity> robbed = null;
    for (Tier tier : object) {
      Tier old = identity.tier(tier.priority());
      if (old != null) {
        if (old.knows(tier)) {
          continue;
        }
        identity.tiers.remove(old);
        holders.remove(old.key());
      }
      Tier learned = tier.over(old);
      identity.tiers.add(learned);
      noteChange(identity);
      Identity other = holders.put(learned.key(), identity);
      if (other != null) {
        other.tiers.remove(other.tier(tier.priority()));
        noteChange(other);
        robbed = robbed == null ? new ArrayList<>() : robbed;
        robbed.add(other);
      }
    }
    if (robbed != null) {
      robbed.stream().filter(other -> other.tiers.isEmpty()).forEach(this::end);
    }
  }

  void tie(Identity identity) {
    if (identity.scope == IdentityScope.TRACK_RELATED_OBJECT) {
      dependents.computeIfAbsent(identity.related, id -> new HashSet<>()).add(identity);
    }
  }

  /** Ends it, if it lives, and all that depend on it. */
  void end(Identity first) {
    if (!lives(first)) {
      return;
    }
    var ending = new ArrayDeque<Identity>(2);
    for (Identity identity = first; identity != null; identity = ending.poll()) {
      live.remove(identity.id);
      identity.tiers.forEach(tier -> holders.remove(tier.key()));
      Set<Identity> siblings = dependents.get(identity.related);
      if (siblings != null) {
        siblings.remove(identity);
      }
      Set<Identity> children = dependents.remove(identity.id);
      if (children != null) {
        ending.addAll(children);
      }
      store.put(storeKey(identity), null);
    }
  }

  void reboot() {
    live.values().stream()
        .filter(identity -> identity.scope == IdentityScope.UNTIL_POWER_OFF)
        .toList()
        .forEach(this::end);
  }

  /** Writes what the present event has changed. */
  void save() {
    for (Identity identity : changed) {
      if (lives(identity)) {
        store.put(storeKey(identity), identity.encode());
      }
    }
    changed.clear();
  }

  void restore(Identity identity) {
    live.put(identity.id, identity);
    identity.tiers.forEach(tier -> holders.put(tier.key(), identity));
    tie(identity);
  }

  private void noteChange(Identity identity) {
    if (!changed.contains(identity)) {
      changed.add(identity);
    }
  }

  private Bytes storeKey(Identity identity) {
    return Bytes.wrap(agent.concat(identity.id).toByteArray());
  }
}
