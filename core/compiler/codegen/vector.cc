// Arithmetic, memory and control flow.

#include "core/compiler/codegen/vector.h"

#include <fmt/core.h>
#include <llvm/IR/InlineAsm.h>

#include <bit>
#include <cmath>
#include <mutex>

#include "core/compiler/codegen/llvm_state.h"

namespace lithe::codegen {
namespace {

using Builder = llvm::IRBuilder<>;
using ir::ScalarOp;
using llvm::CmpInst;
namespace intrinsic = llvm::Intrinsic;

int count_lanes(Reg value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 0 : static_cast<int>(vector->getNumElements());
}

llvm::Type* make_vector_type(llvm::Type* element, int lane_count) {
  return lane_count == 0 ? element : llvm::FixedVectorType::get(element, lane_count);
}

llvm::Type* get_memory_type(Builder& ir, DType dtype) {
  if (dtype == DType::kF16) return ir.getHalfTy();
  if (dtype == DType::kF32) return ir.getFloatTy();
  if (dtype == DType::kF64) return ir.getDoubleTy();
  return ir.getIntNTy(8 * get_byte_width(dtype));
}

llvm::Type* get_register_type(Builder& ir, DType dtype, int lane_count) {
  return make_vector_type(dtype == DType::kBool ? ir.getInt1Ty() : get_memory_type(ir, dtype),
                          lane_count);
}

Reg get_element_pointer(Builder& ir, Memory memory, Reg address) {
  return ir.CreateGEP(get_memory_type(ir, memory.dtype), memory.base, address);
}

llvm::Align get_alignment(Memory memory) { return llvm::Align(get_byte_width(memory.dtype)); }

Reg convert_loaded(Builder& ir, Memory memory, Reg value) {
  return memory.dtype == DType::kBool ? ir.CreateIsNotNull(value) : value;
}

// Has the form of x86's minimum and maximum instructions, which return `a` if either is NaN.
Reg select_extremum(Builder& ir, CmpInst::Predicate predicate, Reg a, Reg b) {
  const Reg selected = ir.CreateSelect(ir.CreateFCmp(predicate, b, a), b, a);
  const auto* literal = llvm::dyn_cast<llvm::Constant>(b);
  if (literal != nullptr && !literal->isNaN()) return selected;
  // All ones is a NaN, which makes this an `or` outside a reduction's dependency chain.
  const Reg nan = llvm::Constant::getAllOnesValue(b->getType());
  return ir.CreateSelect(ir.CreateFCmpUNO(b, b), nan, selected);
}

Reg apply_to_floats(Builder& ir, ScalarOp op, const Regs& x) {
  switch (op) {
    case ScalarOp::kAdd:
      return ir.CreateFAdd(x[0], x[1]);
    case ScalarOp::kSub:
      return ir.CreateFSub(x[0], x[1]);
    case ScalarOp::kMul:
      return ir.CreateFMul(x[0], x[1]);
    case ScalarOp::kDiv:
      return ir.CreateFDiv(x[0], x[1]);
    case ScalarOp::kMulAdd:
      return ir.CreateIntrinsic(intrinsic::fmuladd, {x[0]->getType()}, x);
    case ScalarOp::kMin:
      return select_extremum(ir, CmpInst::FCMP_OLT, x[0], x[1]);
    case ScalarOp::kMax:
      return select_extremum(ir, CmpInst::FCMP_OGT, x[0], x[1]);
    case ScalarOp::kNeg:
      return ir.CreateFNeg(x[0]);
    case ScalarOp::kAbs:
      return ir.CreateUnaryIntrinsic(intrinsic::fabs, x[0]);
    case ScalarOp::kSqrt:
      return ir.CreateUnaryIntrinsic(intrinsic::sqrt, x[0]);
    case ScalarOp::kFloor:
      return ir.CreateUnaryIntrinsic(intrinsic::floor, x[0]);
    case ScalarOp::kRound:
      return ir.CreateUnaryIntrinsic(intrinsic::roundeven, x[0]);
    case ScalarOp::kLess:
      return ir.CreateFCmpOLT(x[0], x[1]);
    case ScalarOp::kLessEqual:
      return ir.CreateFCmpOLE(x[0], x[1]);
    case ScalarOp::kEqual:
      return ir.CreateFCmpOEQ(x[0], x[1]);
    default:
      llvm_unreachable("not an operation on floats");
  }
}

// The CPU traps on a zero divisor, and on the minimum integer divided by -1.
Reg divide(Builder& ir, bool is_signed, Reg a, Reg b) {
  llvm::Type* type = a->getType();
  const Reg by_zero = ir.CreateIsNull(b);
  const Reg by_minus_one = ir.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(type));
  const Reg traps = is_signed ? ir.CreateOr(by_zero, by_minus_one) : by_zero;
  const Reg divisor = ir.CreateSelect(traps, llvm::ConstantInt::get(type, 1), b);
  const Reg quotient = is_signed ? ir.CreateSDiv(a, divisor) : ir.CreateUDiv(a, divisor);
  return ir.CreateSelect(traps, ir.CreateMul(a, b), quotient);
}

Reg apply_to_integers(Builder& ir, ScalarOp op, bool is_signed, const Regs& x) {
  const auto count = [&] { return ir.CreateAnd(x[1], x[1]->getType()->getScalarSizeInBits() - 1); };
  switch (op) {
    case ScalarOp::kAdd:
      return ir.CreateAdd(x[0], x[1]);
    case ScalarOp::kSub:
      return ir.CreateSub(x[0], x[1]);
    case ScalarOp::kMul:
      return ir.CreateMul(x[0], x[1]);
    case ScalarOp::kDiv:
      return divide(ir, is_signed, x[0], x[1]);
    case ScalarOp::kMulAdd:
      return ir.CreateAdd(ir.CreateMul(x[0], x[1]), x[2]);
    case ScalarOp::kMin:
      return ir.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, x[0], x[1]);
    case ScalarOp::kMax:
      return ir.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, x[0], x[1]);
    case ScalarOp::kNeg:
      return ir.CreateNeg(x[0]);
    case ScalarOp::kAbs:
      return is_signed ? ir.CreateBinaryIntrinsic(intrinsic::abs, x[0], ir.getFalse()) : x[0];
    case ScalarOp::kLess:
      return ir.CreateICmp(is_signed ? CmpInst::ICMP_SLT : CmpInst::ICMP_ULT, x[0], x[1]);
    case ScalarOp::kLessEqual:
      return ir.CreateICmp(is_signed ? CmpInst::ICMP_SLE : CmpInst::ICMP_ULE, x[0], x[1]);
    case ScalarOp::kEqual:
      return ir.CreateICmpEQ(x[0], x[1]);
    case ScalarOp::kAnd:
      return ir.CreateAnd(x[0], x[1]);
    case ScalarOp::kOr:
      return ir.CreateOr(x[0], x[1]);
    case ScalarOp::kXor:
      return ir.CreateXor(x[0], x[1]);
    case ScalarOp::kShiftLeft:
      return ir.CreateShl(x[0], count());
    case ScalarOp::kShiftRight:
      return is_signed ? ir.CreateAShr(x[0], count()) : ir.CreateLShr(x[0], count());
    default:
      llvm_unreachable("not an operation on integers");
  }
}

// LLVM scalarizes its own saturating conversion on x86.
Reg saturate(Builder& ir, Reg value, DType to, llvm::Type* type) {
  const unsigned bits = type->getScalarSizeInBits();
  const double limit = std::ldexp(1.0, static_cast<int>(is_signed(to) ? bits - 1 : bits));
  const auto make_float = [&](double number) {
    return llvm::ConstantFP::get(value->getType(), number);
  };
  const Reg lowest = make_float(is_signed(to) ? -limit : 0);
  const Reg raised = ir.CreateSelect(ir.CreateFCmpOGT(value, lowest), value, lowest);
  const Reg converted =
      is_signed(to) ? ir.CreateFPToSI(raised, type) : ir.CreateFPToUI(raised, type);
  const Reg highest = llvm::ConstantInt::get(
      type, is_signed(to) ? llvm::APInt::getSignedMaxValue(bits) : llvm::APInt::getMaxValue(bits));
  const Reg capped =
      ir.CreateSelect(ir.CreateFCmpOGE(value, make_float(limit)), highest, converted);
  return ir.CreateSelect(ir.CreateFCmpUNO(value, value), llvm::Constant::getNullValue(type),
                         capped);
}

}  // namespace

VectorBuilder::VectorBuilder(const Target& target) : target_(target) {
  static std::once_flag installed;
  std::call_once(
      installed, llvm::install_bad_alloc_error_handler,
      [](void*, const char*, bool) { throw std::bad_alloc(); }, nullptr);
  state_.reset(new State);
  state_->context.setDiscardValueNames(true);
}

VectorBuilder::~VectorBuilder() = default;

llvm::Module& VectorBuilder::module() { return state_->module; }

Reg VectorBuilder::constant(DType dtype, std::uint64_t bits) {
  llvm::Type* type = get_register_type(state_->ir, dtype, 0);
  if (is_float(dtype)) return llvm::ConstantFP::get(type, std::bit_cast<double>(bits));
  return llvm::ConstantInt::get(type, bits, is_signed(dtype), /*ImplicitTrunc=*/true);
}

Reg VectorBuilder::ramp(DType dtype, int lane_count, std::int64_t step) {
  llvm::SmallVector<llvm::Constant*> elements;
  for (int lane = 0; lane < lane_count; ++lane) {
    elements.push_back(llvm::cast<llvm::Constant>(constant(dtype, lane * step)));
  }
  return llvm::ConstantVector::get(elements);
}

Reg VectorBuilder::splat(Reg value, int lane_count) {
  return lane_count == 0 || count_lanes(value) != 0
             ? value
             : state_->ir.CreateVectorSplat(lane_count, value);
}

Reg VectorBuilder::apply(ScalarOp op, DType dtype, Regs operands) {
  Builder& ir = state_->ir;
  int lane_count = 0;
  for (const Reg operand : operands) lane_count = std::max(lane_count, count_lanes(operand));
  for (Reg& operand : operands) operand = splat(operand, lane_count);
  if (op == ScalarOp::kSelect) return ir.CreateSelect(operands[0], operands[1], operands[2]);
  return is_float(dtype) ? apply_to_floats(ir, op, operands)
                         : apply_to_integers(ir, op, is_signed(dtype), operands);
}

Reg VectorBuilder::floor_divide(Reg a, Reg b, bool both_nonnegative) {
  Builder& ir = state_->ir;
  a = splat(a, count_lanes(b));
  b = splat(b, count_lanes(a));
  const Reg quotient = divide(ir, !both_nonnegative, a, b);
  if (both_nonnegative) return quotient;
  const Reg remainder = ir.CreateSub(a, ir.CreateMul(quotient, b));
  const Reg is_inexact = ir.CreateAnd(ir.CreateIsNotNull(remainder), ir.CreateIsNotNull(b));
  const Reg rounded_up = ir.CreateAnd(is_inexact, ir.CreateIsNeg(ir.CreateXor(remainder, b)));
  return ir.CreateSub(quotient, ir.CreateZExt(rounded_up, a->getType()));
}

Reg VectorBuilder::accumulate(const target::Microkernel& microkernel, Reg accumulator, Reg lhs,
                              Reg rhs) {
  Builder& ir = state_->ir;
  const int lane_count = count_lanes(accumulator);
  const auto call = [&](std::string_view name, llvm::ArrayRef<Reg> operands,
                        llvm::ArrayRef<llvm::Type*> overloads = {}) {
    return ir.CreateIntrinsic(intrinsic::lookupIntrinsicID(name), overloads, operands);
  };
  const auto reinterpret = [&](Reg x, int bits) {
    return ir.CreateBitCast(splat(x, lane_count),
                            make_vector_type(ir.getIntNTy(bits), lane_count * 32 / bits));
  };
  // The byte at `shift` of each element of `bits` bits, zero-extended for lhs and sign-extended for
  // rhs.
  const auto extract_bytes = [&](int bits, int shift) {
    const Reg x = ir.CreateAnd(ir.CreateLShr(reinterpret(lhs, bits), shift), 0xFF);
    return std::array{
        x, ir.CreateAShr(ir.CreateShl(reinterpret(rhs, bits), bits - 8 - shift), bits - 8)};
  };
  const std::array bytes{reinterpret(lhs, 8), reinterpret(rhs, 8)};
  switch (microkernel.emitter) {
    using enum target::MicrokernelEmitter;
    case kMulAdd:
      break;
    case kDot:
      return call(microkernel.intrinsic, {accumulator, bytes[0], bytes[1]});
    case kSignedDot:
      return call(microkernel.intrinsic, {accumulator, ir.CreateXor(bytes[0], 128), bytes[1]},
                  {accumulator->getType(), bytes[1]->getType()});
    case kSaturatingPairs: {
      const Reg pairs = call(microkernel.intrinsic, bytes);
      const Reg ones = llvm::ConstantInt::get(pairs->getType(), 1);
      return ir.CreateAdd(accumulator, call(microkernel.widening_intrinsic, {pairs, ones}));
    }
    case kInt16Pairs:
      for (const int shift : {0, 8}) {
        accumulator = ir.CreateAdd(accumulator,
                                   call(microkernel.widening_intrinsic, extract_bytes(16, shift)));
      }
      return accumulator;
    case kInt32Products:
      for (const int shift : {0, 8, 16, 24}) {
        const auto [x, y] = extract_bytes(32, shift);
        accumulator = ir.CreateAdd(accumulator, ir.CreateMul(x, y));
      }
      return accumulator;
  }
  llvm_unreachable("a multiply-add is a scalar operation");
}

Reg VectorBuilder::cast(Reg value, DType from, DType to) {
  Builder& ir = state_->ir;
  llvm::Type* type = get_register_type(ir, to, count_lanes(value));
  if (from == to) return value;
  if (to == DType::kBool) {
    return is_float(from) ? ir.CreateFCmpUNE(value, llvm::Constant::getNullValue(value->getType()))
                          : ir.CreateIsNotNull(value);
  }
  if (is_float(from))
    return is_float(to) ? ir.CreateFPCast(value, type) : saturate(ir, value, to, type);
  if (!is_float(to)) return ir.CreateIntCast(value, type, is_signed(from));
  return is_signed(from) ? ir.CreateSIToFP(value, type) : ir.CreateUIToFP(value, type);
}

Reg VectorBuilder::bitcast(Reg value, DType to) {
  return state_->ir.CreateBitCast(value, get_register_type(state_->ir, to, count_lanes(value)));
}

Reg VectorBuilder::shuffle(Reg a, Reg b, std::span<const int> sources) {
  return state_->ir.CreateShuffleVector(a, b, llvm::ArrayRef(sources.data(), sources.size()));
}

Reg VectorBuilder::extract_first_lane(Reg vector) {
  return state_->ir.CreateExtractElement(vector, std::uint64_t{0});
}

Reg VectorBuilder::reduce_any_lane(Reg mask) {
  return count_lanes(mask) == 0 ? mask : state_->ir.CreateOrReduce(mask);
}

Reg VectorBuilder::load(Memory memory, Reg address, int lane_count, Reg mask) {
  Builder& ir = state_->ir;
  llvm::Type* type = make_vector_type(get_memory_type(ir, memory.dtype), lane_count);
  const Reg pointer = get_element_pointer(ir, memory, address);
  if (lane_count != 0 && mask != nullptr) {
    const Reg zero = llvm::Constant::getNullValue(type);
    return convert_loaded(ir, memory,
                          ir.CreateMaskedLoad(type, pointer, get_alignment(memory), mask, zero));
  }
  llvm::LoadInst* load = ir.CreateAlignedLoad(type, pointer, get_alignment(memory));
  if (memory.access == Access::kReadOnly) {
    load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(state_->context, {}));
  }
  return convert_loaded(ir, memory, load);
}

Reg VectorBuilder::gather(Memory memory, Reg address, Reg offsets, Reg mask) {
  Builder& ir = state_->ir;
  llvm::Type* type = make_vector_type(get_memory_type(ir, memory.dtype), count_lanes(offsets));
  const Reg pointers = get_element_pointer(ir, offset(memory, address), offsets);
  const Reg zero = llvm::Constant::getNullValue(type);
  return convert_loaded(ir, memory,
                        ir.CreateMaskedGather(type, pointers, get_alignment(memory), mask, zero));
}

void VectorBuilder::store(Memory memory, Reg address, Reg value, Reg mask) {
  Builder& ir = state_->ir;
  const int lane_count = count_lanes(value);
  if (memory.dtype == DType::kBool)
    value = ir.CreateZExt(value, make_vector_type(ir.getInt8Ty(), lane_count));
  const Reg pointer = get_element_pointer(ir, memory, address);
  if (lane_count == 0 || mask == nullptr) {
    ir.CreateAlignedStore(value, pointer, get_alignment(memory));
  } else if (const auto* known = llvm::dyn_cast<llvm::Constant>(mask)) {
    // A shorter vector takes two or three plain stores, which are faster than a masked one.
    std::vector<int> enabled_lanes;
    for (int lane = 0; lane < lane_count && known->getAggregateElement(lane)->isOneValue();
         ++lane) {
      enabled_lanes.push_back(lane);
    }
    if (!enabled_lanes.empty())
      ir.CreateAlignedStore(shuffle(value, value, enabled_lanes), pointer, get_alignment(memory));
  } else {
    ir.CreateMaskedStore(value, pointer, get_alignment(memory), mask);
  }
}

void VectorBuilder::clobber_vector_registers() {
  std::string clobbers;
  for (int index = 0; index < target_.register_count; ++index) {
    clobbers += fmt::format("{}~{{{}{}}}", index == 0 ? "" : ",", target_.register_prefix, index);
  }
  Builder& ir = state_->ir;
  ir.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(ir.getVoidTy(), false), "", clobbers, true));
}

void VectorBuilder::prefetch(Memory memory, Reg address) {
  Builder& ir = state_->ir;
  // For reading, into L2, as data.
  ir.CreateIntrinsic(
      intrinsic::prefetch, {ir.getPtrTy()},
      {get_element_pointer(ir, memory, address), ir.getInt32(0), ir.getInt32(2), ir.getInt32(1)});
}

Memory VectorBuilder::offset(Memory memory, Reg elements) {
  memory.base = get_element_pointer(state_->ir, memory, elements);
  return memory;
}

Regs VectorBuilder::loop(Reg begin, Reg end, const Regs& initial,
                         const std::function<Regs(Reg, const Regs&)>& body) {
  Builder& ir = state_->ir;
  const auto emit_body = [&] {
    llvm::BasicBlock* before = ir.GetInsertBlock();
    llvm::BasicBlock* header = state_->create_block();
    ir.CreateBr(header);
    ir.SetInsertPoint(header);
    std::vector<llvm::PHINode*> phis;
    Regs initial_values = initial;
    initial_values.push_back(begin);
    for (const Reg value : initial_values) {
      phis.push_back(ir.CreatePHI(value->getType(), 2));
      phis.back()->addIncoming(value, before);
    }
    Regs next = body(phis.back(), Regs(phis.begin(), phis.end() - 1));
    next.push_back(ir.CreateNSWAdd(phis.back(), ir.getInt64(1)));
    for (std::size_t i = 0; i < phis.size(); ++i) {
      next[i] = splat(next[i], count_lanes(phis[i]));
      phis[i]->addIncoming(next[i], ir.GetInsertBlock());
    }
    llvm::BasicBlock* after = state_->create_block();
    ir.CreateCondBr(ir.CreateICmpNE(next.back(), end), header, after);
    ir.SetInsertPoint(after);
    next.pop_back();
    return next;
  };
  return branch(ir.CreateICmpSLT(begin, end), emit_body, [&] { return initial; });
}

Regs VectorBuilder::branch(Reg condition, const std::function<Regs()>& if_true,
                           const std::function<Regs()>& if_false) {
  Builder& ir = state_->ir;
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
    return known->isOne() ? if_true() : if_false();
  }
  std::array ends{state_->create_block(), state_->create_block()};
  ir.CreateCondBr(condition, ends[0], ends[1]);
  std::array<Regs, 2> results;
  for (std::size_t arm = 0; arm < 2; ++arm) {
    ir.SetInsertPoint(ends[arm]);
    results[arm] = arm == 0 ? if_true() : if_false();
    ends[arm] = ir.GetInsertBlock();
  }
  llvm::BasicBlock* join = state_->create_block();
  for (llvm::BasicBlock* end : ends) {
    ir.SetInsertPoint(end);
    ir.CreateBr(join);
  }
  ir.SetInsertPoint(join);
  Regs merged;
  for (std::size_t i = 0; i < results[0].size(); ++i) {
    llvm::PHINode* phi = ir.CreatePHI(results[0][i]->getType(), 2);
    for (std::size_t arm = 0; arm < 2; ++arm) phi->addIncoming(results[arm][i], ends[arm]);
    merged.push_back(phi);
  }
  return merged;
}

}  // namespace lithe::codegen
