// Mutates one field of a model at a time. Byte mutations would nearly always break a length prefix,
// and so fail in the parser.

#include <google/protobuf/descriptor.h>
#include <onnx/onnx_pb.h>

#include <array>
#include <limits>
#include <random>
#include <vector>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace {

using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Message;

struct FieldLocation {
  Message* message;
  const Field* field;
};

void collect_fields(Message& message, std::vector<FieldLocation>& locations,
                    std::vector<std::string>& words) {
  const auto& access = *message.GetReflection();
  std::vector<const Field*> fields;
  access.ListFields(message, &fields);
  for (const Field* field : fields) {
    locations.push_back({&message, field});
    const int count = field->is_repeated() ? access.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      if (field->type() == Field::TYPE_MESSAGE) {
        collect_fields(field->is_repeated() ? *access.MutableRepeatedMessage(&message, field, i)
                                            : *access.MutableMessage(&message, field),
                       locations, words);
      } else if (field->type() == Field::TYPE_STRING && field->is_repeated()) {
        words.push_back(access.GetRepeatedString(message, field, i));
      }
    }
  }
}

std::int64_t pick_integer(std::minstd_rand& random) {
  using Limits = std::numeric_limits<std::int64_t>;
  constexpr auto kLarge =
      std::to_array<std::int64_t>({33, 1 << 16, (1LL << 31) - 1, 1LL << 32, 1LL << 48, 1LL << 62,
                                   Limits::max(), Limits::min()});
  return random() % 4 == 0 ? kLarge[random() % kLarge.size()]
                           : static_cast<std::int64_t>(random() % (random() % 2 == 0 ? 8 : 30)) - 3;
}

// Sets the field, or one of its elements, or appends one.
void mutate_field(const FieldLocation& location, const std::string& word,
                  std::minstd_rand& random) {
  const auto& [message, field] = location;
  const auto& access = *message->GetReflection();
  const bool is_list = field->is_repeated();
  const std::int64_t number = pick_integer(random);
  if (field->cpp_type() == Field::CPPTYPE_INT64) {
    is_list ? access.AddInt64(message, field, number) : access.SetInt64(message, field, number);
  } else if (field->cpp_type() == Field::CPPTYPE_INT32 && !is_list) {
    access.SetInt32(message, field, static_cast<std::int32_t>(number));
  } else if (field->type() == Field::TYPE_STRING && is_list) {
    access.AddString(message, field, word);
  } else if (field->type() == Field::TYPE_MESSAGE && is_list) {
    access.AddMessage(message, field)->CopyFrom(access.GetRepeatedMessage(*message, field, 0));
  } else {
    return access.ClearField(message, field);
  }
  if (!is_list) return;
  const int last = access.FieldSize(*message, field) - 1;
  access.SwapElements(message, field, static_cast<int>(random() % (last + 1)), last);
  for (int remaining = last + 1, drops = static_cast<int>(random() % 3); remaining > 0 && drops > 0;
       --remaining, --drops) {
    access.RemoveLast(message, field);
  }
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  onnx::ModelProto model;
  std::vector<FieldLocation> locations;
  std::vector<std::string> words{""};
  if (random() % 4 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    collect_fields(model, locations, words);
  }
  if (locations.empty()) return LLVMFuzzerMutate(data, size, max_size);
  mutate_field(locations[random() % locations.size()], words[random() % words.size()], random);
  return model.SerializeToArray(data, static_cast<int>(max_size)) ? model.ByteSizeLong() : size;
}
