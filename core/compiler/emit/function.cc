#include "core/compiler/emit/function.h"

#include <algorithm>
#include <unordered_map>

#include "core/base/bytecode.h"
#include "core/base/error.h"
#include "core/compiler/emit/integers.h"
#include "core/compiler/emit/registers.h"
#include "core/compiler/emit/schedule.h"
#include "core/compiler/ir/control.h"

namespace lithe::emit {
namespace {

using namespace ir;
using Kind = Control::Kind;

struct Location {
  std::uint32_t object = 0;
  Sym offset_bytes;
};

// Where a block's results go: into these registers, or to the function's caller.
using Exit = std::optional<Words>;

class FunctionWriter {
 public:
  FunctionWriter(const Uses& uses, Tables& tables) : uses_(uses), tables_(tables) {}

  lithe::Function write_function(std::string name, const Block& body) && {
    define(body.parameters);
    read_symbols(body.parameters);
    read_symbols(uses_.global_sources(body));
    write_block(body, body.parameters, {});
    lithe::Function function{.name = std::move(name),
                             .parameter_count = static_cast<std::uint32_t>(body.parameters.size()),
                             .object_registers = object_registers_,
                             .code = code_.finish()};
    integers_.finish(function);
    return function;
  }

 private:
  Location get_location(Value value) const {
    const Value root = uses_.get_alias_root(value);
    const auto found = locations_.find(root);
    return found == locations_.end() ? Location{tables_.get_constant(root)} : found->second;
  }

  Words get_object_registers(std::span<const Value> values) const {
    Words words;
    for (const Value value : values) words.push_back(value ? get_location(value).object : kAbsent);
    return words;
  }

  std::uint32_t acquire(std::size_t values = 1) {
    const std::uint32_t reg = registers_.acquire(values);
    object_registers_ = std::max(object_registers_, registers_.size());
    return reg;
  }

  std::uint32_t define(Value value) { return (locations_[value] = {acquire()}).object; }

  Words define(std::span<const Value> values) {
    Words words;
    for (const Value value : values) words.push_back(define(value));
    return words;
  }

  // Reuses the operand's register if it has been dropped, so that the VM may update it in place.
  std::uint32_t define_in_place(Value value, std::uint32_t operand) {
    if (!registers_.is_stale(operand)) return define(value);
    registers_.claim(operand);
    return (locations_[value] = {operand}).object;
  }

  void drop(std::span<const Value> values) {
    for (const Value value : values) registers_.drop(get_location(value).object);
  }

  // Called before each allocation, and before control flow splits or joins.
  void release_stale() {
    if (Words stale = registers_.take_stale(); !stale.empty()) {
      code_.emit(Opcode::kRelease, {std::move(stale)});
    }
  }

  void move(const Words& destinations, const Words& sources) {
    Words to;
    Words from;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (destinations[i] == sources[i]) continue;
      to.push_back(destinations[i]);
      from.push_back(sources[i]);
    }
    if (!to.empty()) code_.emit(Opcode::kMove, {to, from});
  }

  std::uint32_t read_integer(std::uint32_t tensor, std::int64_t index) {
    const std::uint32_t reg = integers_.allocate_register();
    code_.emit(Opcode::kReadInt, {reg, tensor, integers_(index)});
    return reg;
  }

  // Reads symbols as soon as their source is defined, so that they never keep it alive.
  void read_symbols(std::span<const Value> values) {
    for (const Value value : values) {
      Words dimensions;
      for (const Atom* atom : uses_.get_used_symbols(value)) {
        if (atom->kind == AtomKind::kElement) {
          integers_.define(Sym::of(*atom), read_integer(get_location(value).object, atom->ordinal));
          continue;
        }
        if (dimensions.empty()) {
          dimensions.resize(value.rank());
          std::ranges::generate(dimensions, [&] { return integers_.allocate_register(); });
          code_.emit(Opcode::kShapeOf, {get_location(value).object, dimensions});
        }
        integers_.define(Sym::of(*atom), dimensions[atom->ordinal]);
      }
    }
  }

  void write_block(const Block& block, std::span<const Value> owned_live_ins, const Exit& exit) {
    const Schedule plan = schedule_block(block, owned_live_ins, uses_);
    drop(plan.unused);
    for (const Step& step : plan.steps) {
      write_checks(step);
      if (step.statement == nullptr) return write_exit(block, step, exit);
      open_arena(step.arena);
      if (!exit && &step == &plan.steps.back() - 1 && plan.steps.back().checks.empty() &&
          step.statement->results == block.results && write_tail(step)) {
        return;
      }
      write_step(step);
    }
  }

  void write_checks(const Step& step) {
    for (const Check* check : step.checks) {
      code_.emit(Opcode::kCheck, {integers_(check->condition), tables_.add_message(check->message),
                                  integers_(check->arguments)});
    }
  }

  void open_arena(const Arena& arena) {
    if (arena.offsets_bytes.empty()) return;
    release_stale();
    const std::uint32_t reg = acquire(arena.offsets_bytes.size());
    code_.emit(Opcode::kAlloc, {reg, DType::kU8, Words{integers_(arena.size_bytes)}});
    for (const auto& [value, offset] : arena.offsets_bytes) locations_[value] = {reg, offset};
  }

  void write_exit(const Block& block, const Step& last, const Exit& exit) {
    if (!exit) return code_.emit(Opcode::kReturn, {get_object_registers(block.results)});
    move(*exit, get_object_registers(block.results));
    drop(last.killed);
    for (const std::uint32_t reg : *exit) registers_.claim(reg);
    release_stale();
  }

  // Writes a statement whose results the function returns, if it has a form for that.
  bool write_tail(const Step& step) {
    const auto* control = std::get_if<Control>(&step.statement->operation);
    if (control == nullptr) return false;
    if (control->kind == Kind::kIf || control->kind == Kind::kMatch) {
      write_choice(*control, step.killed, {});
      return true;
    }
    if (control->kind != Kind::kCall) return false;
    const Words operands = get_object_registers(control->operands);
    code_.emit(Opcode::kTailCall, {operands.front(), Words(operands.begin() + 1, operands.end())});
    return true;
  }

  void write_step(const Step& step) {
    const Statement& statement = *step.statement;
    Values last_uses;
    Values unused;
    for (const Value value : step.killed) {
      (value->statement == &statement ? unused : last_uses).push_back(value);
    }
    std::visit([&](const auto& operation) { write(operation, statement, last_uses); },
               statement.operation);
    if (is_length(statement)) return;
    read_symbols(statement.results);
    drop(unused);
  }

  static bool is_length(const Statement& statement) {
    const auto* control = std::get_if<Control>(&statement.operation);
    return control != nullptr && control->kind == Kind::kLength;
  }

  // Each `write` defines the statement's results, and drops the values that it kills.
  template <class Operation>
  void write(const Operation&, const Statement&, const Values&) {
    fail_internal("a statement was not lowered to a kernel");
  }

  void write(const Integers& integers, const Statement& statement, const Values&) {
    const Value result = statement.results[0];
    code_.emit(Opcode::kFromInts, {define(result), result.dtype(), integers_(result.shape()),
                                   integers_(integers.elements)});
  }

  void write(const Reshape& reshape, const Statement& statement, const Values& last_uses) {
    const Value result = statement.results[0];
    const Location source = get_location(reshape.source);
    drop(last_uses);
    if (!uses_.escapes(result)) return;
    code_.emit(Opcode::kView, {define(result), source.object, integers_(source.offset_bytes),
                               result.dtype(), integers_(result.shape())});
  }

  // An Append of no rows copies its operand unless it has the only reference.
  void write_copy_if_shared(Value result, Value source, bool is_last_use) {
    release_stale();
    const std::uint32_t no_rows = acquire();
    code_.emit(Opcode::kAlloc,
               {no_rows, result.dtype(), integers_(replace_at(result.shape(), 0, 0))});
    const std::uint32_t operand = get_location(source).object;
    if (is_last_use) registers_.drop(operand);
    code_.emit(Opcode::kAppend, {define_in_place(result, operand), operand, no_rows});
    registers_.drop(no_rows);
  }

  void write(const KernelCall& call, const Statement& statement, Values last_uses) {
    if (call.is_in_place) {
      write_copy_if_shared(statement.results[0], call.inputs[0],
                           std::erase(last_uses, call.inputs[0]) != 0);
    }
    Values tensors = statement.results;
    for (const Value result : tensors) {
      if (locations_.contains(result)) continue;
      release_stale();
      code_.emit(Opcode::kAlloc, {define(result), result.dtype(), integers_(result.shape())});
    }
    tensors.insert(tensors.end(), call.inputs.begin(), call.inputs.end());
    Words offsets;
    for (const Value tensor : tensors)
      offsets.push_back(integers_(get_location(tensor).offset_bytes));
    code_.emit(Opcode::kKernel, {tables_.add_kernel_site(call, statement.origins),
                                 get_object_registers(tensors), offsets, integers_(call.integers)});
    drop(last_uses);
  }

  void write(const Extern& call, const Statement& statement, const Values& last_uses) {
    release_stale();
    code_.emit(Opcode::kOperator, {tables_.add_operator_site(call.site),
                                   get_object_registers(call.inputs), define(statement.results)});
    drop(last_uses);
  }

  void write(const Control& control, const Statement& statement, const Values& last_uses) {
    const Values& results = statement.results;
    if (control.kind == Kind::kIf || control.kind == Kind::kMatch) {
      release_stale();
      return write_choice(control, last_uses, define(results));
    }
    if (control.kind == Kind::kFor || control.kind == Kind::kWhile) {
      return write_loop(control, statement, last_uses);
    }
    const bool grows = control.kind == Kind::kSplice || control.kind == Kind::kAppend;
    if (grows || control.kind == Kind::kCall) release_stale();
    const Words operands = get_object_registers(control.operands);
    const Words integers = integers_(control.integers);
    const auto others = [&] { return Words(operands.begin() + 1, operands.end()); };
    drop(last_uses);
    switch (control.kind) {
      case Kind::kCall:
        return code_.emit(Opcode::kCall, {operands[0], others(), define(results)});
      case Kind::kClosure:
        return code_.emit(Opcode::kClosure, {define(results[0]), control.index, operands});
      case Kind::kTuple:
        return code_.emit(Opcode::kTuple, {define(results[0]), control.index, operands});
      case Kind::kField:
        return code_.emit(Opcode::kField, {define(results[0]), operands[0], integers[0]});
      case Kind::kSplice:
        return code_.emit(Opcode::kSplice, {define_in_place(results[0], operands[0]), operands[0],
                                            integers[0], integers[1], others()});
      case Kind::kAppend:
        return code_.emit(Opcode::kAppend,
                          {define_in_place(results[0], operands[0]), operands[0], operands[1]});
      default:
        return integers_.define(get_counter(results[0]), unpack(operands[0]).length);
    }
  }

  struct Unpacked {
    std::uint32_t tag;
    std::uint32_t length;
  };

  Unpacked unpack(std::uint32_t tuple) {
    const Unpacked unpacked{integers_.allocate_register(), integers_.allocate_register()};
    code_.emit(Opcode::kUnpack, {unpacked.tag, unpacked.length, tuple});
    return unpacked;
  }

  // An If or a Match. Each block owns the values that the statement kills, so that it
  // can free them, or grow them in place.
  void write_choice(const Control& control, const Values& last_uses, const Exit& exit) {
    const bool is_match = control.kind == Kind::kMatch;
    const std::uint32_t subject = is_match ? get_location(control.operands[0]).object : 0;
    const std::uint32_t selector = is_match ? unpack(subject).tag : integers_(control.integers[0]);
    const CodeWriter::Label done = code_.make_label();
    const Registers on_entry = registers_;
    for (std::size_t i = 0; i < control.blocks.size(); ++i) {
      const Block& block = control.blocks[i];
      const bool is_last = i + 1 == control.blocks.size();
      const IntegerWriter::Scope scope(integers_);
      const CodeWriter::Label next = code_.make_label();
      registers_ = on_entry;
      if (!is_last) {
        const std::uint32_t is_selected =
            is_match ? integers_.emit_binary(Opcode::kEqual, selector, integers_(Sym(i)))
                     : selector;
        code_.emit(Opcode::kJumpIfNot, {is_selected, next});
      }
      Values owned_live_ins = last_uses;
      for (std::size_t field = 0; field < block.parameters.size(); ++field) {
        owned_live_ins.push_back(block.parameters[field]);
        code_.emit(Opcode::kField, {define(owned_live_ins.back()), subject, integers_(Sym(field))});
      }
      read_symbols(block.parameters);
      write_block(block, owned_live_ins, exit);
      if (exit && !is_last) code_.emit(Opcode::kJump, {done});
      code_.bind(next);
    }
    code_.bind(done);
  }

  void write_loop(const Control& control, const Statement& statement, const Values& last_uses) {
    const Block& body = control.blocks[0];
    const std::span state = std::span(body.parameters).subspan(1);
    const std::uint32_t trip_count = integers_(control.integers[0]);
    // The body's captures must stay live for every iteration.
    const Values captures = uses_.get_captures(statement);
    Values killed_before;
    Values killed_after;
    for (const Value value : last_uses) {
      (std::ranges::find(captures, value) == captures.end() ? killed_before : killed_after)
          .push_back(value);
    }
    const Words initial = get_object_registers(control.operands);
    drop(killed_before);
    const Words carried = define(state);
    move(carried, initial);
    release_stale();
    {
      const IntegerWriter::Scope scope(integers_);
      const CodeWriter::Label head = code_.make_label();
      const CodeWriter::Label done = code_.make_label();
      const std::uint32_t counter = integers_.emit_binary(Opcode::kAdd, integers_(0), integers_(0));
      integers_.define(get_counter(body.parameters[0]), counter);
      code_.bind(head);
      code_.emit(Opcode::kJumpIfNot,
                 {integers_.emit_binary(Opcode::kLess, counter, trip_count), done});
      if (control.kind == Kind::kWhile) {
        code_.emit(Opcode::kJumpIfNot, {read_integer(carried[0], 0), done});
      }
      read_symbols(state);
      write_block(body, state, carried);
      code_.emit(Opcode::kAdd, {counter, counter, integers_(1)});
      code_.emit(Opcode::kJump, {head});
      code_.bind(done);
    }
    for (std::size_t i = 0; i < carried.size(); ++i)
      locations_[statement.results[i]] = {carried[i]};
    drop(killed_after);
  }

  const Uses& uses_;
  Tables& tables_;
  CodeWriter code_;
  IntegerWriter integers_{code_};
  Registers registers_;
  std::uint32_t object_registers_ = 0;
  std::unordered_map<Value, Location, Hash> locations_;
};

}  // namespace

lithe::Function emit_function(std::string name, const ir::Block& body, const Uses& uses,
                              Tables& tables) {
  return FunctionWriter(uses, tables).write_function(std::move(name), body);
}

}  // namespace lithe::emit
