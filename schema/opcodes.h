// The instruction set. This table drives the encoder, the verifier, the disassembler and the docs.
//
// A frame has two register banks: 64-bit integers, and objects (tensors, tagged tuples and
// closures). An instruction is a sequence of 32-bit words: its opcode, then one word for each
// letter of its signature. A letter after `*` is a list: a count, then that many operands.
//
//   I  integer register, written     i  integer register, read
//   O  object register, written      o  object register, read, or kConstantBit | pool index
//   t  word offset of an instruction f  function index        m  message index
//   k  kernel call site index        x  operator call site index
//   d  element type                  n  immediate
//   a  as `o`, or kAbsent for an omitted optional input
//
// An instruction reads all its operands before it writes any. Splice and Append grow their first
// operand in place, in amortized time, if it is also their result register and holds the only
// reference.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// clang-format off
#define LITHE_OPCODES(X)                                                                           \
  X(Add,       "Iii",     "Sum. Overflow is an error.")                                            \
  X(Mul,       "Iii",     "Product. Overflow is an error.")                                        \
  X(Div,       "Iii",     "Quotient, rounded down. A zero divisor yields 0.")                       \
  X(Min,       "Iii",     "The smaller operand.")                                                  \
  X(Max,       "Iii",     "The larger operand.")                                                   \
  X(Less,      "Iii",     "1 if the first operand is less than the second, else 0.")               \
  X(Equal,     "Iii",     "1 if the operands are equal, else 0.")                                  \
  X(Check,     "im*i",    "Fails if the condition is 0. The list supplies the message's `{}`s.")      \
  X(ShapeOf,   "o*I",     "Reads every dimension of a tensor.")                                    \
  X(ReadInt,   "Ioi",     "Reads one element, by flat index, of an integer or bool tensor.")       \
  X(FromInts,  "Od*i*i",  "Creates an integer or bool tensor from a shape and elements.")        \
  X(Alloc,     "Od*i",    "Allocates an uninitialized tensor, aligned to 64 bytes.")        \
  X(View,      "Ooid*i",  "Creates a tensor that aliases another's memory at a byte offset.")  \
  X(Kernel,    "k*o*i*i", "Calls a kernel on tensors, a byte offset into each, and integers.")     \
  X(Operator,  "x*a*O",   "Calls a plugin's operator.")                                            \
  X(Move,      "*O*o",    "Copies objects between registers, as a parallel move.")                        \
  X(Release,   "*O",      "Clears registers, so that their memory can be reused.")                \
  X(Jump,      "t",       "Continues at the target.")                                              \
  X(JumpIfNot, "it",      "Continues at the target if the condition is 0.")                        \
  X(Call,      "o*o*O",   "Calls a closure with its captures, then the arguments.")                \
  X(TailCall,  "o*o",     "Replaces this frame by a call of a closure.")                           \
  X(Return,    "*o",      "Returns objects to the caller.")                                        \
  X(Closure,   "Of*o",    "Creates a closure from a function and its captures.")                     \
  X(Tuple,     "On*o",    "Creates a tuple from a tag and its fields.")                              \
  X(Unpack,    "IIo",     "Reads a tuple's tag and its field count.")                         \
  X(Field,     "Ooi",     "Reads one field of a tuple.")                                           \
  X(Splice,    "Ooii*o",  "Creates a tuple with a field range (index, count) replaced.")   \
  X(Append,    "Ooo",     "Concatenates along axis 0. A first operand without rows is ignored.")
// clang-format on

namespace lithe {

enum class Opcode : std::uint8_t {
#define LITHE_OPCODE(name, signature, summary) k##name,
  LITHE_OPCODES(LITHE_OPCODE)
#undef LITHE_OPCODE
};

struct OpcodeInfo {
  std::string_view name;
  std::string_view signature;
  std::string_view summary;
};

inline constexpr std::array kOpcodes{
#define LITHE_OPCODE(name, signature, summary) OpcodeInfo{#name, signature, summary},
    LITHE_OPCODES(LITHE_OPCODE)
#undef LITHE_OPCODE
};

inline constexpr std::uint32_t kConstantBit = 1U << 31U;
inline constexpr std::uint32_t kAbsent = ~0U;

}  // namespace lithe
