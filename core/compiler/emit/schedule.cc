#include "core/compiler/emit/schedule.h"

#include <algorithm>
#include <unordered_map>

#include "core/compiler/emit/arena.h"
#include "core/compiler/ir/post_order.h"
#include "core/compiler/ir/shape.h"

namespace lithe::emit {
namespace {

using namespace ir;

// Keeps planning linear in the size of a graph. Few models have this many kernels in all.
constexpr std::size_t kMaxArenaBuffers = 2048;

class Scheduler {
 public:
  Scheduler(const Block& block, const Uses& uses) : block_(block), uses_(uses) {
    std::vector<const Check*> checks;
    for (const Statement* statement : block.statements) {
      if (const auto* check = std::get_if<Check>(&statement->operation)) {
        checks.push_back(check);
        continue;
      }
      for (const Value result : statement->results) defined_at_[result] = steps().size();
      for (const Value value : uses.get_reads(*statement)) last_read_[value] = steps().size();
      steps().push_back({.statement = statement});
    }
    for (const Value result : block.results) last_read_[result] = steps().size();
    steps().emplace_back();
    for (const Check* check : checks) {
      steps()[std::max(find_ready_step(check->condition), find_ready_step(check->arguments))]
          .checks.push_back(check);
    }
  }

  Schedule finish(std::span<const Value> owned_live_ins) && {
    for (const Value value : owned_live_ins) {
      const auto read = last_read_.find(value);
      (read == last_read_.end() ? schedule_.unused : steps()[read->second].killed).push_back(value);
    }
    for (const Statement* statement : block_.statements) {
      for (const Value result : statement->results) {
        if (uses_.get_alias_root(result) != result) continue;
        steps()[find_last_step(result)].killed.push_back(result);
        if (result.defined_by<KernelCall>() != nullptr && !uses_.escapes(result))
          add_to_arena(result);
      }
    }
    close_arena(steps().size());
    return std::move(schedule_);
  }

 private:
  std::vector<Step>& steps() { return schedule_.steps; }

  std::size_t find_last_step(Value value) const {
    const auto read = last_read_.find(value);
    return read == last_read_.end() ? defined_at_.at(value) : read->second;
  }

  // The first step at which the values can be computed.
  std::size_t find_ready_step(std::span<const Sym> values) {
    std::size_t step = 0;
    for (const Sym value : values) step = std::max(step, find_ready_step(value));
    return step;
  }

  std::size_t find_ready_step(Sym value) {
    const auto enter = [&](const Atom* atom, const auto& push) {
      if (ready_steps_.contains(atom)) return false;
      for_each_operand_atom(*atom, push);
      return true;
    };
    const auto record_step = [&](const Atom* atom) {
      const Value source(atom->source);
      std::size_t step = source && defined_at_.contains(source) ? defined_at_.at(source) + 1 : 0;
      for_each_operand_atom(*atom, [&](const Atom* x) { step = std::max(step, ready_steps_[x]); });
      ready_steps_[atom] = step;
    };
    std::size_t step = 0;
    for_each_atom(value, [&](const Atom* atom) {
      visit_post_order(atom, enter, record_step);
      step = std::max(step, ready_steps_[atom]);
    });
    return step;
  }

  // Adds a value to the open arena, or to a new one if its size depends on later data.
  void add_to_arena(Value value) {
    if (!members_.empty() && (find_ready_step(value.shape()) > defined_at_.at(members_.front()) ||
                              members_.size() == kMaxArenaBuffers)) {
      close_arena(defined_at_.at(value));
    }
    members_.push_back(value);
  }

  // A value that is live past `end` would keep the whole arena alive, so it is excluded.
  void close_arena(std::size_t end) {
    std::erase_if(members_, [&](Value value) { return find_last_step(value) >= end; });
    if (members_.size() > 1) {
      std::vector<Buffer> buffers;
      buffers.reserve(members_.size());
      for (const Value value : members_) {
        buffers.push_back({count_elements(value.shape()) * get_byte_width(value.dtype()),
                           defined_at_.at(value), find_last_step(value)});
      }
      const ArenaLayout layout = lay_out_arena(buffers);
      Arena& arena = steps()[buffers.front().first].arena;
      arena.size_bytes = layout.size_bytes;
      for (std::size_t i = 0; i < members_.size(); ++i) {
        arena.offsets_bytes.emplace_back(members_[i], layout.offsets_bytes[i]);
      }
    }
    members_.clear();
  }

  const Block& block_;
  const Uses& uses_;
  Schedule schedule_;
  std::unordered_map<Value, std::size_t, Hash> defined_at_;
  std::unordered_map<Value, std::size_t, Hash> last_read_;
  std::unordered_map<const Atom*, std::size_t> ready_steps_;
  std::vector<Value> members_;
};

}  // namespace

Schedule schedule_block(const Block& block, std::span<const Value> owned_live_ins,
                        const Uses& uses) {
  return Scheduler(block, uses).finish(owned_live_ins);
}

}  // namespace lithe::emit
