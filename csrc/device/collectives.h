// What hccl.py cannot do in Python. A Python callback would make gloo's threads wait for the GIL,
// which a thread that is destroying the group holds while it waits for them.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "twins.h"

namespace foothill::npu {

using Tensors = std::vector<at::Tensor>;

inline std::vector<const void*> storages_of(const Tensors& tensors) {
  std::vector<const void*> storages;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel()) storages.push_back(tensor.storage().data());
  }
  return storages;
}

// A collective may take an earlier one's result with no wait between them.
inline void wait_for_collectives_on(Tensors tensors) {
  const auto storages = storages_of(tensors);
  unfinished->wait([&](int64_t, const Collective& earlier) {
    return std::ranges::find_first_of(storages, earlier.storages) != storages.end();
  });
}

// A gloo collective on twins, followed by a last step. Its results are npu tensors.
class DeviceWork final : public c10d::Work {
 public:
  DeviceWork(c10::intrusive_ptr<Work> gloo, std::string group, const Tensors& operands,
             Tensors results, std::function<void()> last_step)
      : Work(-1, gloo->retrieveOpType()),
        gloo_(std::move(gloo)),
        group_(std::move(group)),
        results_(std::move(results)) {
    future_ = c10::make_intrusive<Future>(c10::ListType::ofTensors());
    number_ = unfinished->add({group_, storages_of(operands), future_});
    const auto finish = [future = future_, results = results_,
                         last_step = std::move(last_step)](Future& done) {
      try {
        done.waitAndThrow();
        last_step();
      } catch (...) {
        return future->setError(std::current_exception());
      }
      future->markCompleted(c10::IValue(results));
    };
    gloo_->getFuture()->addCallback(finish);
  }

  bool isCompleted() override { return future_->completed(); }
  bool isSuccess() const override { return !future_->hasError(); }
  std::exception_ptr exception() const override { return future_->exception_ptr(); }
  Tensors result() override { return results_; }
  c10::intrusive_ptr<Future> getFuture() override { return future_; }
  uint64_t getSequencenumber() const override { return gloo_->getSequencenumber(); }

  bool wait(std::chrono::milliseconds timeout) override {
    gloo_->wait(timeout);
    future_->waitAndThrow();
    // A program may wait for only the last of a group's collectives.
    unfinished->wait([&](int64_t number, const Collective& other) {
      return number < number_ && other.group == group_;
    });
    synchronize();
    return true;
  }

 private:
  c10::intrusive_ptr<Work> gloo_;
  std::string group_;
  int64_t number_;
  Tensors results_;
  c10::intrusive_ptr<Future> future_;
};

// Once `gloo` is done, each of `targets` becomes its source over `divisor`. Both are CPU tensors.
// `operands` are all of the call's npu tensors, and `results` those that it returns.
inline c10::intrusive_ptr<c10d::Work> finish_collective(c10::intrusive_ptr<c10d::Work> gloo,
                                                        std::string group, Tensors operands,
                                                        Tensors results, Tensors targets,
                                                        Tensors sources, int64_t divisor) {
  TORCH_CHECK(targets.size() == sources.size(), "each target needs one source");
  auto last_step = [targets = std::move(targets), sources = std::move(sources), divisor] {
    const c10::InferenceMode may_write_any_tensor;
    for (size_t each = 0; each < targets.size(); ++each) {
      if (!targets[each].is_same(sources[each])) targets[each].copy_(sources[each]);
      if (divisor == 1) continue;
      const bool is_integer = c10::isIntegralType(targets[each].scalar_type(), true);
      is_integer ? targets[each].div_(divisor, "trunc") : targets[each].div_(divisor);
    }
  };
  return c10::make_intrusive<DeviceWork>(std::move(gloo), std::move(group), operands,
                                         std::move(results), std::move(last_step));
}

// Returns a sum in place of an average, and whether it was one. PyTorch 2.7 hides that from Python.
inline std::tuple<c10::intrusive_ptr<c10d::ReduceOp>, bool> without_average(
    c10::intrusive_ptr<c10d::ReduceOp> reduction) {
  if (reduction->op_ != c10d::ReduceOp::AVG) return {reduction, false};
  return {c10::make_intrusive<c10d::ReduceOp>(c10d::ReduceOp::SUM), true};
}

}  // namespace foothill::npu
