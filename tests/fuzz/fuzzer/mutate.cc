#include "tests/fuzz/fuzzer/mutate.h"

#include <cmath>
#include <cstring>
#include <vector>

#include "data_workers/sampling/cursor.h"
#include "stoker/operator.h"

namespace stoker::fuzz {
namespace {

int64_t AwkwardNumber(Rng& rng) {
  constexpr int kPowers[] = {8, 16, 30, 31, 32, 40, 61, 62, 63};
  if (rng.Below(2) == 0) {
    return static_cast<int64_t>(rng.Below(rng.Below(3) == 0 ? 40 : 10)) - 3;
  }
  const uint64_t near =
      (uint64_t{1} << kPowers[rng.Below(std::size(kPowers))]) - rng.Below(2);
  return static_cast<int64_t>(rng.Below(4) == 0 ? -near : near);
}

// A field of a protocol buffer.
struct Field {
  enum Kind { kNumber = 0, kBytes = 2, kFloat = 5 };

  Kind kind() const { return static_cast<Kind>(key & 7); }

  uint64_t key = 0;
  uint64_t number = 0;
  std::string bytes;
  std::vector<Field> fields;  // Of bytes that look like a message.
};

constexpr uint64_t kOperatorTypeKey = 4 << 3 | Field::kBytes;
constexpr uint64_t kRawDataKey = 9 << 3 | Field::kBytes;

// Empty unless all of `bytes` are fields. Names and numbers seldom are.
std::vector<Field> ParseFields(std::string_view bytes, int depth) {
  std::vector<Field> fields;
  while (depth < 32 && !bytes.empty()) {
    internal::VarintReader reader(bytes);
    Field& field = fields.emplace_back(Field{reader.Number()});
    size_t size = field.kind() == Field::kFloat ? sizeof(float) : 0;
    if (field.kind() == Field::kBytes) {
      size = reader.Number();
    } else if (field.kind() == Field::kNumber) {
      field.number = reader.Number();
    } else if (field.kind() != Field::kFloat) {
      return {};
    }
    bytes = reader.rest();
    if (field.key < 8 || !CursorStatus(reader).ok() || size > bytes.size())
      return {};
    field.bytes = bytes.substr(0, size);
    bytes.remove_prefix(size);
    if (field.kind() == Field::kBytes) {
      field.fields = ParseFields(field.bytes, depth + 1);
    }
  }
  return fields;
}

std::string Serialized(const std::vector<Field>& fields) {
  std::string out;
  for (const Field& field : fields) {
    const std::string bytes =
        field.fields.empty() ? field.bytes : Serialized(field.fields);
    internal::AppendVarint(field.key, out);
    if (field.kind() != Field::kFloat) {
      internal::AppendVarint(
          field.kind() == Field::kBytes ? bytes.size() : field.number, out);
    }
    out += bytes;
  }
  return out;
}

struct FieldPlace {
  Field& get() const { return (*siblings)[index]; }

  std::vector<Field>* siblings;
  size_t index;
};

void ListPlaces(std::vector<Field>& fields, std::vector<FieldPlace>& places) {
  for (size_t i = 0; i < fields.size(); ++i) {
    places.push_back({&fields, i});
    ListPlaces(fields[i].fields, places);
  }
}

// `other` is a field with the same key, such as another blob's name.
void ChangeValue(Field& field, const Field& other, Rng& rng) {
  constexpr float kFloats[] = {0, -1, 0.5F, 1e-30F, 1e30F, INFINITY, NAN};
  static const std::vector<std::string> types =
      OperatorRegistry::Standard().Types();
  if (field.kind() == Field::kNumber) {
    field.number = AwkwardNumber(rng);
  } else if (field.kind() == Field::kFloat) {
    std::memcpy(field.bytes.data(), &kFloats[rng.Below(std::size(kFloats))],
                sizeof(float));
  } else if (field.key == kRawDataKey && field.bytes.size() >= 8) {
    const int64_t number = AwkwardNumber(rng);
    field.fields.clear();
    std::memcpy(&field.bytes[8 * rng.Below(field.bytes.size() / 8)], &number,
                8);
  } else if (field.key == kOperatorTypeKey && rng.Below(2) == 0) {
    field = {field.key, 0, types[rng.Below(types.size())]};
  } else {
    field = Field(other);
  }
}

}  // namespace

bool MutateNumber(std::string& text, Rng& rng) {
  constexpr char kDigits[] = "0123456789";
  const size_t digit = text.find_first_of(kDigits, rng.Below(text.size()));
  if (digit == std::string::npos) return false;
  const size_t begin = text.find_last_not_of(kDigits, digit) + 1;
  text.replace(begin, text.find_first_not_of(kDigits, digit) - begin,
               std::to_string(AwkwardNumber(rng)));
  return true;
}

bool MutateModel(std::string& model, Rng& rng) {
  std::vector<Field> fields = ParseFields(model, 0);
  std::vector<FieldPlace> places;
  ListPlaces(fields, places);
  if (places.empty()) return false;
  // Most changes to names and structure only make a model invalid.
  const auto draw = [&](auto wanted) {
    FieldPlace place = places[rng.Below(places.size())];
    for (int tries = 0; tries < 20 && !wanted(place.get()); ++tries) {
      place = places[rng.Below(places.size())];
    }
    return place;
  };
  const uint64_t focus = rng.Below(4);
  const FieldPlace place = draw([&](const Field& field) {
    // An attribute's integer or its integers, or a tensor's values.
    const bool is_setting =
        field.key == 3 << 3 || field.key == 8 << 3 || field.key == kRawDataKey;
    return focus == 0 || is_setting ||
           (focus == 1 && field.kind() != Field::kBytes);
  });
  Field& field = place.get();
  const auto at = place.siblings->begin() + place.index;
  if (const uint64_t choice = rng.Below(8); choice == 0) {
    place.siblings->erase(at);
  } else if (choice == 1) {
    place.siblings->insert(at, Field(field));
  } else {
    const FieldPlace other =
        draw([&](const Field& like) { return like.key == field.key; });
    ChangeValue(field, other.get(), rng);
  }
  model = Serialized(fields);
  return true;
}

}  // namespace stoker::fuzz
