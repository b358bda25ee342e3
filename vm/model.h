// A loaded model: a program and its signature. Runs borrow their state from the context pool.
#pragma once

#include <lithe/lithe.h>

#include <memory>
#include <span>
#include <string_view>

#include "serializer/reader.h"
#include "vm/program.h"
#include "vm/signature.h"

struct LitheModel {
 public:
  LitheModel(lithe::Artifact artifact, const lithe::vm::PluginSearch& search, int threads);
  LitheModel(const LitheModel&) = delete;
  LitheModel& operator=(const LitheModel&) = delete;
  ~LitheModel();

  [[nodiscard]] const LitheModelInfo& info() const { return signature_.info(); }
  [[nodiscard]] std::size_t find_entry(std::string_view name) const;
  // `outputs` must be null on entry; after an error some may be non-null.
  void run(const LitheRunOptions& options, std::span<const LitheValue* const> inputs,
           std::span<LitheValue*> outputs) const;

 private:
  std::shared_ptr<const lithe::MappedWeights> mapped_weights_;  // may be null
  lithe::vm::Program program_;
  lithe::vm::Signature signature_;
};
