// Converts between an Executable and the FlatBuffer of schema/program.fbs.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/base/executable.h"
#include "serializer/segment.h"
#include "serializer/weight_layout.h"

namespace lithe {

// The maximum nesting depth of tuples, sequences and optionals in a type.
inline constexpr int kMaxTypeDepth = 100;

std::vector<std::byte> encode_program(const Executable& executable, const WeightOffsets& offsets,
                                      const Segments& segments);

// A FlatBuffer that has passed the verifier. It refers to the buffer, which must be aligned.
class ProgramDecoder {
 public:
  explicit ProgramDecoder(std::span<const std::byte> buffer);

  [[nodiscard]] const Segments& segments() const { return segments_; }
  // The target of each kernel library.
  [[nodiscard]] const std::vector<std::string>& targets() const { return targets_; }
  // Decodes everything except the images. Tensors view `weights`, or have no data if it has no
  // owner.
  [[nodiscard]] Executable decode_executable(const Bytes& weights) const;

 private:
  std::span<const std::byte> buffer_;
  Segments segments_;
  std::vector<std::string> targets_;
};

}  // namespace lithe
