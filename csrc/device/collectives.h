// What hccl.py cannot do in Python. A Python callback would make gloo's threads wait for the GIL,
// which a thread that is destroying the group holds while it waits for them.
#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "lanes.h"
#include "transfers.h"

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

// The work object of every send, receive and collective. `ends` are where it ends in its lanes.
// Its `wait` really blocks the host, but for the checks only the current stream has waited.
class DeviceWork final : public c10d::Work {
 public:
  DeviceWork(Communication communication, Tensors results, WorkPtr gloo,
             std::vector<MomentPtr> ends)
      : Work(-1, gloo ? gloo->retrieveOpType() : c10d::OpType::COALESCED),
        own_(std::move(communication)),
        results_(std::move(results)),
        gloo_(std::move(gloo)),
        ends_(std::move(ends)) {
    unfinished->add(own_);
  }

  bool isCompleted() override {
    if (!own_.future->completed()) return false;
    unfinished->note_seen_to_end(own_.number);
    return host_sees_the_end();
  }
  bool isSuccess() const override { return !own_.future->hasError(); }
  std::exception_ptr exception() const override { return own_.future->exception_ptr(); }
  Tensors result() override { return results_; }
  uint64_t getSequencenumber() const override { return gloo_ ? gloo_->getSequencenumber() : 0; }
  int sourceRank() const override { return gloo_ ? gloo_->sourceRank() : Work::sourceRank(); }

  bool wait(std::chrono::milliseconds timeout) override {
    const auto is_due = [&](const Communication& other) { return is_finished_by_wait(other); };
    unfinished->wait(is_due, timeout == kNoTimeout ? std::nullopt : std::optional(timeout));
    own_.future->waitAndThrow();
    for (const MomentPtr& end : ends_) stream_waits_for(current_stream(end->device), end);
    if (timeout != kNoTimeout) host_sees_the_end();
    if (own_.kind == Kind::kBarrier) {
      for (c10::DeviceIndex device = 0; device < device_count; ++device)
        host_waits_for_device(device, "barrier");
    }
    synchronize();
    return true;
  }

  // A future that knows its device makes its waiters' and its callbacks' streams wait for the
  // stream on which it was completed.
  c10::intrusive_ptr<Future> getFuture() override {
    const c10::DeviceIndex device = ends_.empty() ? current_device : ends_[0]->device;
    auto future = c10::make_intrusive<Future>(c10::ListType::ofTensors(),
                                              std::vector<c10::Device>{{kNpu, device}});
    own_.future->addCallback([future, device, ends = ends_, results = results_](Future& done) {
      if (done.hasError()) return future->setError(done.exception_ptr());
      Stream& stream = draw_stream(device, Pool::kCallbacks);
      for (const MomentPtr& end : ends) stream_waits_for(stream, end);
      const OnStream scope(stream);
      // A future orders only the devices of its storages, and a batch has no results to name one.
      const c10::Storage marker = storage_over({}, 0, {kNpu, device});
      std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> storages{marker.getWeakStorageImpl()};
      for (const at::Tensor& result : results)
        storages.push_back(result.storage().getWeakStorageImpl());
      future->markCompleted(c10::IValue(results), std::move(storages));
    });
    return future;
  }

 private:
  bool host_sees_the_end() const {
    return std::ranges::all_of(ends_, [](const MomentPtr& end) {
      return host_waits_for(end, "Work.is_completed", Wait::kPerhaps);
    });
  }

  // A program may wait for only the last work on a stream. A barrier waits for the whole device.
  bool is_finished_by_wait(const Communication& other) const {
    if (other.number > own_.number) return false;
    if (own_.kind == Kind::kBarrier) return true;
    return other.group == own_.group && other.lane == own_.lane;
  }

  Communication own_;
  Tensors results_;
  WorkPtr gloo_;  // null for a batch, and for work that is kept for later
  std::vector<MomentPtr> ends_;
};

// Closes a group's connections, which ends its peers' waits. gloo does that only at a timeout.
inline void hang_up_on(c10d::Backend& gloo) {
  constexpr int kUnusedTag = std::numeric_limits<int>::max() - 1;
  Tensors nothing{at::detail::empty_cpu({1}, at::kByte)};
  for (int peer = 0; peer < gloo.getSize(); ++peer) {
    try {
      if (peer != gloo.getRank())
        gloo.recv(nothing, peer, kUnusedTag)->wait(std::chrono::milliseconds(1));
    } catch (const std::exception&) {
    }
  }
}

inline void hang_up(c10::intrusive_ptr<c10d::ProcessGroup> group) {
  hang_up_on(*group->getBackend(kNpu));
}

// PyTorch 2.7 has no getStore.
struct GroupState : c10d::ProcessGroup {
  static c10::intrusive_ptr<c10d::Store> store_of(const c10d::ProcessGroup& group) {
    return group.*&GroupState::store_;
  }
};

// Where a rank that hangs up over a disagreement leaves its message. See agreement.py.
struct Verdict {
  c10::intrusive_ptr<c10d::Store> store;
  std::string key;
  c10d::Backend* gloo;  // null for a transfer, whose thread may outlast it

  // gloo only sees a connection close. Other ranks may be waiting for this one, so it hangs up too.
  std::exception_ptr explain(std::exception_ptr failure) const try {
    if (!store || !store->check({key})) return failure;
    const std::vector<uint8_t> message = store->get(key);
    if (gloo) hang_up_on(*gloo);
    return std::make_exception_ptr(std::runtime_error(std::string(message.begin(), message.end())));
  } catch (const std::exception&) {
    return failure;
  }
};

// A future of `results`, which completes once `source` has and `last_step` has run.
template <class Step>
c10::intrusive_ptr<Future> followed_by(Future& source, Step last_step, const Tensors& results,
                                       Verdict verdict = {}) {
  auto future = c10::make_intrusive<Future>(c10::ListType::ofTensors());
  source.addCallback([=, last_step = std::move(last_step)](Future& done) {
    try {
      done.waitAndThrow();
      last_step();
    } catch (...) {
      return future->setError(verdict.explain(std::current_exception()));
    }
    future->markCompleted(c10::IValue(results));
  });
  return future;
}

// Once `gloo` is done, each of `sums` is divided by the number of ranks, and then each of `sources`
// is copied to its target. All those are CPU tensors. `operands` are the call's npu tensors, and
// `results` the ones that it returns. agreement.py explains `verdict_key`.
inline WorkPtr device_work(WorkPtr gloo, c10::intrusive_ptr<c10d::ProcessGroup> group, int64_t kind,
                           std::string lane, c10::Device device, int64_t stream_id,
                           int64_t timeout_ms, std::string verdict_key, Tensors operands,
                           Tensors results, Tensors sums, Tensors targets, Tensors sources) {
  TORCH_CHECK(targets.size() == sources.size(), "each target needs one source");
  auto last_step = [=, ranks = group->getSize()] {
    const c10::InferenceMode may_write_any_tensor;
    for (const at::Tensor& sum : sums) {
      c10::isIntegralType(sum.scalar_type(), true) ? sum.div_(ranks, "trunc") : sum.div_(ranks);
    }
    for (size_t index = 0; index < targets.size(); ++index) targets[index].copy_(sources[index]);
  };
  const bool is_transfer = c10d::isP2POp(gloo->retrieveOpType());
  const auto source = is_transfer ? transfers->future_of(gloo) : gloo->getFuture();
  const Verdict verdict{GroupState::store_of(*group), std::move(verdict_key),
                        is_transfer ? nullptr : group->getBackend(kNpu).get()};
  Stream& stream = stream_of(checked_index(device), stream_id);
  const MomentPtr end = record(stream);
  // A graph's step runs on a branch that stands for the lane.
  if (is_running_step) stream_waits_for(current_stream(end->device), end);
  Communication communication{static_cast<Kind>(kind),
                              group->getGroupName(),
                              std::move(lane),
                              memory_of(operands),
                              followed_by(*source, std::move(last_step), results, verdict),
                              std::chrono::milliseconds(timeout_ms),
                              {stream.index, end->clock.tick_of(stream.index)}};
  return c10::make_intrusive<DeviceWork>(std::move(communication), std::move(results),
                                         std::move(gloo), std::vector{end});
}

// For a collective that is kept for later. Waiting for it orders the current stream after that.
inline WorkPtr deferred_work(c10::Device device, int64_t stream_id, Tensors results) {
  auto future = c10::make_intrusive<Future>(c10::ListType::ofTensors());
  future->markCompleted(c10::IValue(results));
  const MomentPtr end = record(stream_of(checked_index(device), stream_id));
  return c10::make_intrusive<DeviceWork>(Communication{Kind::kCollective, "", "", {}, future, {}},
                                         std::move(results), nullptr, std::vector{end});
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
  std::vector<MomentPtr> ends;
  for (Stream* lane : lanes->used_since(group, after)) ends.push_back(record(*lane));
  return c10::make_intrusive<DeviceWork>(std::move(batch), Tensors{}, nullptr, std::move(ends));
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

inline int64_t reduction_kind(c10::intrusive_ptr<c10d::ReduceOp> reduction) {
  return reduction->op_;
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
