package provstream.streams;

import com.google.protobuf.ByteString;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import provstream.v1.Events.IdentifierBehavior;
import provstream.v1.Events.PropertyData;
import provstream.v1.Events.ProvenanceObject;

/** The identifying properties of one priority: those that make its key, and the others. */
record Tier(Key key, List<Property> others) {
  /** What at most one live identity of an agent holds. Its properties are sorted by name. */
  record Key(String type, int priority, List<Property> properties) {}

  /** Equal by name and value alone. */
  record Property(String name, Object value, IdentifierBehavior behavior) {
    @Override
    public boolean equals(Object other) {
      return other instanceof Property it && name.equals(it.name) && value.equals(it.value);
    }

    @Override
    public int hashCode() {
      return value.hashCode();
    }
  }

  private static final Object NO_VALUE = new Object();
  private static final Comparator<Map.Entry<String, PropertyData>> BY_TIER =
      (a, b) -> {
        int order =
            Integer.compareUnsigned(
                a.getValue().getIdentifierPriority(), b.getValue().getIdentifierPriority());
        return order != 0 ? order : a.getKey().compareTo(b.getKey());
      };

  /** Strongest first. */
  static List<Tier> of(ProvenanceObject object) {
    var identifying = new ArrayList<Map.Entry<String, PropertyData>>(4);
    for (var entry : object.getPropertiesMap().entrySet()) {
      if (entry.getValue().getIdentifierBehaviorValue() != IdentifierBehavior.NONIDENTIFIER_VALUE) {
        identifying.add(entry);
      }
    }
    identifying.sort(BY_TIER);
    var tiers = new ArrayList<Tier>(2);
    for (int at = 0; at < identifying.size(); ) {
      int priority = identifying.get(at).getValue().getIdentifierPriority();
      var required = new ArrayList<Property>(2);
      var others = new ArrayList<Property>(0);
      do {
        PropertyData data = identifying.get(at).getValue();
        IdentifierBehavior behavior = data.getIdentifierBehavior();
        var property = new Property(identifying.get(at).getKey(), valueOf(data), behavior);
        (behavior == IdentifierBehavior.REQUIRED ? required : others).add(property);
      } while (++at < identifying.size()
          && identifying.get(at).getValue().getIdentifierPriority() == priority);
      var key = new Key(object.getObjectType(), priority, required.isEmpty() ? others : required);
      tiers.add(new Tier(key, required.isEmpty() ? required : others));
    }
    return tiers;
  }

  int priority() {
    return key.priority;
  }

  /** Null if it has no such property. */
  Object valueOf(String name) {
    Object value = valueIn(key.properties, name);
    return value != null ? value : valueIn(others, name);
  }

  boolean knows(Tier object) {
    return key.equals(object.key) && others.containsAll(object.others);
  }

  /** This tier with what else the old one knew, if there was one, in the form that is kept. */
  Tier over(Tier old) {
    var all = new ArrayList<>(others);
    if (old != null) {
      all.addAll(old.key.properties);
      all.addAll(old.others);
      all.subList(others.size(), all.size()).removeIf(it -> valueOf(it.name) != null);
    }
    return new Tier(new Key(key.type.intern(), key.priority, lean(key.properties)), lean(all));
  }

  /** So that {@link #of} gives it back. */
  void addTo(ProvenanceObject.Builder object) {
    object.setObjectType(key.type);
    key.properties.forEach(it -> add(object, it, IdentifierBehavior.REQUIRED));
    others.forEach(it -> add(object, it, IdentifierBehavior.OPTIONAL));
  }

  private void add(ProvenanceObject.Builder object, Property property, IdentifierBehavior as) {
    var data = PropertyData.newBuilder().setIdentifierBehavior(as);
    if (property.value instanceof String text) {
      data.setStringValue(text);
    } else if (property.value instanceof Long number) {
      data.setIntValue(number);
    } else if (property.value instanceof BigInteger number) {
      data.setUintValue(number.longValue());
    } else if (property.value instanceof Boolean truth) {
      data.setBoolValue(truth);
    } else if (property.value instanceof Double number) {
      data.setDoubleValue(number);
    } else if (property.value instanceof ByteString bytes) {
      data.setBytesValue(bytes);
    }
    object.putProperties(property.name, data.setIdentifierPriority(key.priority).build());
  }

  private static List<Property> lean(List<Property> properties) {
    var lean = new Property[properties.size()];
    for (int at = 0; at < lean.length; at++) {
      Property property = properties.get(at);
      lean[at] = new Property(property.name.intern(), property.value, property.behavior);
    }
    return List.of(lean);
  }

  private static Object valueIn(List<Property> properties, String name) {
    for (Property property : properties) {
      if (property.name.equals(name)) {
        return property.value;
      }
    }
    return null;
  }

  private static Object valueOf(PropertyData data) {
    return switch (data.getValueCase()) {
      case STRING_VALUE -> data.getStringValue();
      case INT_VALUE -> data.getIntValue();
      case UINT_VALUE ->
          data.getUintValue() >= 0
              ? Long.valueOf(data.getUintValue())
              : new BigInteger(Long.toUnsignedString(data.getUintValue()));
      case BOOL_VALUE -> data.getBoolValue();
      case DOUBLE_VALUE -> data.getDoubleValue();
      case BYTES_VALUE -> data.getBytesValue();
      case VALUE_NOT_SET -> NO_VALUE;
    };
  }
}
