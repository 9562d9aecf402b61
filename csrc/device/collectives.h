// What hccl.py cannot do in Python. A Python callback would make gloo's threads wait for the GIL,
// which a thread that is destroying the group holds while it waits for them.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "transfers.h"
#include "twins.h"

namespace foothill::npu {

using Tensors = std::vector<at::Tensor>;

inline std::vector<ByteRange> memory_of(const Tensors& tensors) {
  std::vector<ByteRange> memory;
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.numel()) continue;
    const auto* storage = static_cast<const char*>(tensor.storage().data());
    memory.push_back(
        {storage + tensor.storage_offset() * tensor.itemsize(), storage + bytes_needed(tensor)});
  }
  return memory;
}

// A call may take an earlier one's result with no wait between them. A send has no result, and
// waiting for it would stop two ranks that each send first.
inline void wait_for_earlier_results(Tensors operands) {
  const auto memory = memory_of(operands);
  unfinished->wait([&](const Communication& earlier) {
    return earlier.kind != Kind::kSend &&
           std::ranges::find_first_of(memory, earlier.memory, &ByteRange::overlaps) != memory.end();
  });
}

// The work object of every send, receive and collective. Its future is its only state.
class DeviceWork final : public c10d::Work {
 public:
  DeviceWork(Communication communication, Tensors results, WorkPtr gloo)
      : Work(-1, gloo ? gloo->retrieveOpType() : c10d::OpType::COALESCED),
        own_(std::move(communication)),
        results_(std::move(results)),
        gloo_(std::move(gloo)) {
    unfinished->add(own_);
  }

  bool isCompleted() override {
    if (!own_.future->completed()) return false;
    unfinished->note_seen_to_end(own_.number);
    return true;
  }
  bool isSuccess() const override { return !own_.future->hasError(); }
  std::exception_ptr exception() const override { return own_.future->exception_ptr(); }
  Tensors result() override { return results_; }
  c10::intrusive_ptr<Future> getFuture() override { return own_.future; }
  uint64_t getSequencenumber() const override { return gloo_ ? gloo_->getSequencenumber() : 0; }
  int sourceRank() const override { return gloo_ ? gloo_->sourceRank() : Work::sourceRank(); }

  bool wait(std::chrono::milliseconds timeout) override {
    const auto is_due = [&](const Communication& other) { return is_finished_by_wait(other); };
    unfinished->wait(is_due, timeout == kNoTimeout ? std::nullopt : std::optional(timeout));
    own_.future->waitAndThrow();
    synchronize();
    return true;
  }

 private:
  // A program may wait for only the last work on a stream. A barrier waits for the whole device.
  bool is_finished_by_wait(const Communication& other) const {
    if (other.number > own_.number) return false;
    if (own_.kind == Kind::kBarrier) return true;
    return other.group == own_.group && other.lane == own_.lane;
  }

  Communication own_;
  Tensors results_;
  WorkPtr gloo_;  // null for a batch
};

// A future of `results`, which completes once `source` has and `last_step` has run.
template <class Step>
c10::intrusive_ptr<Future> followed_by(Future& source, Step last_step, const Tensors& results) {
  auto future = c10::make_intrusive<Future>(c10::ListType::ofTensors());
  source.addCallback([future, results, last_step = std::move(last_step)](Future& done) {
    try {
      done.waitAndThrow();
      last_step();
    } catch (...) {
      return future->setError(std::current_exception());
    }
    future->markCompleted(c10::IValue(results));
  });
  return future;
}

// Once `gloo` is done, each of `sums` is divided by `ranks`, and then each of `sources` is copied
// to its target. All those are CPU tensors. `operands` are the call's npu tensors, and `results`
// the ones that it returns.
inline WorkPtr device_work(WorkPtr gloo, int64_t kind, std::string group, std::string lane,
                           int64_t timeout_ms, Tensors operands, Tensors results, Tensors sums,
                           int64_t ranks, Tensors targets, Tensors sources) {
  TORCH_CHECK(targets.size() == sources.size(), "each target needs one source");
  auto last_step = [=] {
    const c10::InferenceMode may_write_any_tensor;
    for (const at::Tensor& sum : sums) {
      c10::isIntegralType(sum.scalar_type(), true) ? sum.div_(ranks, "trunc") : sum.div_(ranks);
    }
    for (size_t index = 0; index < targets.size(); ++index) targets[index].copy_(sources[index]);
  };
  const auto source =
      c10d::isP2POp(gloo->retrieveOpType()) ? transfers->future_of(gloo) : gloo->getFuture();
  Communication communication{static_cast<Kind>(kind),
                              std::move(group),
                              std::move(lane),
                              memory_of(operands),
                              followed_by(*source, std::move(last_step), results),
                              std::chrono::milliseconds(timeout_ms)};
  return c10::make_intrusive<DeviceWork>(std::move(communication), std::move(results),
                                         std::move(gloo));
}

// Stands for a transfer that gloo refused to start, since it knew that the peer had gone.
inline WorkPtr failed_work(std::string message) {
  auto future = c10::make_intrusive<Future>(c10::ListType::ofTensors());
  future->setError(std::make_exception_ptr(std::runtime_error(message)));
  return c10d::Work::create_from_future(future);
}

inline int64_t last_work_number() { return unfinished->last_number(); }

// One work for all that the group has started since the work numbered `after`.
inline WorkPtr batch_work(std::string group, int64_t after, int64_t timeout_ms) {
  c10::List<c10::intrusive_ptr<Future>> parts(c10::FutureType::create(c10::ListType::ofTensors()));
  std::vector<int64_t> numbers;
  const auto is_part = [&](const auto& other) {
    return other.number > after && other.group == group;
  };
  for (const Communication& part : unfinished->select(is_part)) {
    parts.push_back(part.future);
    numbers.push_back(part.number);
  }
  const auto future = followed_by(*c10::collectAll(parts), [] {}, {});
  // The batch now answers for its parts' failures, so that each is raised once.
  future->addCallback([numbers](Future&) {
    for (const int64_t number : numbers) unfinished->forget(number);
  });
  Communication batch{
      Kind::kCollective, group, "", {}, future, std::chrono::milliseconds(timeout_ms)};
  return c10::make_intrusive<DeviceWork>(std::move(batch), Tensors{}, nullptr);
}

// Nothing will match the receives of a group that has been destroyed.
inline void abandon_receives(std::string group) {
  unfinished->forget_all([&](const Communication& other) {
    return other.kind == Kind::kReceive && other.group == group;
  });
}

// Gives what the process has sent some time to arrive. Returns why it did not, or "" if it did.
// A receive that nothing has matched is no fault, unless the program was told that it had ended.
inline std::string finish_communication(int64_t seconds) {
  const auto matters = [](const Communication& other) {
    return other.kind != Kind::kReceive || other.was_seen_to_end;
  };
  try {
    unfinished->wait(matters, std::chrono::seconds(seconds));
    return "";
  } catch (const std::exception& failure) {
    unfinished->forget_all(matters);
    return failure.what();
  }
}

// Turns the two reductions that gloo lacks into a sum. It also returns whether to divide
// afterwards, and what to multiply by beforehand. PyTorch 2.7 hides both from Python.
inline std::tuple<c10::intrusive_ptr<c10d::ReduceOp>, bool, std::optional<double>> read_reduction(
    c10::intrusive_ptr<c10d::ReduceOp> reduction) {
  const auto sum = c10::make_intrusive<c10d::ReduceOp>(c10d::ReduceOp::SUM);
  if (reduction->op_ == c10d::ReduceOp::AVG) return {sum, true, std::nullopt};
  if (reduction->op_ != c10d::ReduceOp::PREMUL_SUM) return {reduction, false, std::nullopt};
  TORCH_CHECK(reduction->supplement_, "PREMUL_SUM needs a factor");
  const auto& factor = static_cast<const c10d::NCCLPreMulSumSupplement&>(*reduction->supplement_);
  const at::Tensor& tensor = factor.tensor_factor;
  return {sum, false, tensor.defined() ? tensor.item<double>() : factor.double_factor};
}

}  // namespace foothill::npu
