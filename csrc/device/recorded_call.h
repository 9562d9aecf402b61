// A launch that is kept, to be run later: by a graph, or by a stream that is stalled.
#pragma once

#include "arguments.h"
#include "fused_calls.h"
#include "launch.h"

namespace foothill::npu {

// A view like `tensor`, over new memory that is zero and is charged to nobody.
inline at::Tensor zeros_in_place_of(const at::Tensor& tensor) {
  const FusedCall uncharged;
  const size_t bytes = tensor.numel() ? bytes_needed(tensor) : 0;
  BlockPtr block = new_block(bytes, /*will_be_written=*/false);
  char* const data = static_cast<char*>(block->memory.get());
  if (bytes && !zero_by_releasing(data, bytes)) std::memset(data, 0, bytes);
  return view_over(storage_over(std::move(block), bytes, tensor.device()), tensor);
}

// A tensor as a device's graph knows it: an address and a shape. The program may free the memory.
class Address {
 public:
  Address(const Operand& operand, bool keeps_memory)
      : name(operand.name),
        use(operand.use),
        shape(view_over(storage_over({}, 0, operand.tensor.device()), operand.tensor)),
        block_(BlockPtr::reclaim_copy(block_under(operand.tensor))),
        bytes_(operand.tensor.storage().nbytes()) {
    const Block* const block = block_under(operand.tensor);
    if (!block) elsewhere_ = operand.tensor.storage();
    if (block && keeps_memory) kept_ = block_.lock();
  }

  BlockPtr block() const { return block_.lock(); }
  bool is_freed() const { return !elsewhere_ && block_.expired(); }

  at::Tensor tensor() const {
    if (elsewhere_) return view_over(elsewhere_, shape);
    BlockPtr memory = block();
    if (!memory) return zeros_in_place_of(shape);
    return view_over(storage_over(std::move(memory), bytes_, shape.device()), shape);
  }

  const char* name;
  Use use;
  at::Tensor shape;  // it has no memory

 private:
  c10::weak_intrusive_ptr<Block> block_;
  size_t bytes_;
  BlockPtr kept_;
  c10::Storage elsewhere_;  // for memory that is not in a block
};

class RecordedCall {
 public:
  // The launch's operands are the npu tensors among `arguments`, in order. Each of the operator's
  // results is copied to its place in `results`, unless that is undefined. With `checks_itself`,
  // the operator tells the checks what it touches, as a copy or a collective does.
  RecordedCall(const c10::OperatorHandle& op, Arguments arguments, const Launch& launch,
               at::TensorList results, bool checks_itself)
      : actor(launch.actor),
        op_(op),
        arguments_(arguments.begin(), arguments.end()),
        checks_itself_(checks_itself) {
    const c10::InferenceMode normal_tensors(false);
    for (const Operand& operand : launch.operands) {
      operands_.emplace_back(operand, should_keep(operand.tensor));
    }
    for (const at::Tensor& result : results) {
      results_.emplace_back();
      if (!result.defined()) continue;
      results_.back().emplace(Operand{"result", result, kOverwrite}, should_keep(result));
    }
    replace_tensors(arguments_, [&](size_t position) { return operands_[position].shape; });
  }

  // NPUGraph.update: one of the npu tensors is another from now on.
  void replace_operand(size_t position, const at::Tensor& tensor) {
    Address& address = operands_.at(position);
    address = Address({address.name, tensor, address.use}, /*keeps_memory=*/true);
  }

  // Reports memory that has been freed, and adds the rest to `kept`.
  void check_memory(const char* replayed_at, std::vector<BlockPtr>& kept) const {
    for (const Address& operand : operands_) {
      kept.push_back(operand.block());
      if (!operand.is_freed() || !(operand.use.reads || operand.use.writes)) continue;
      Fault{"freed under a graph",
            {tensor_fact(operand.shape, operand.name, actor.name),
             c10::str("First: ", actor.name, " is captured with it, at ", actor.site.text()),
             "Then: it is freed or rebound, and the graph is replayed at " +
                 Site{replayed_at}.text()}}
          .report();
    }
  }

  void run(Stream& stream, const char* replayed_at) const {
    const OnStream on_stream(stream);
    const Site site{actor.site.line, replayed_at};
    const Scoped at_site(site_of_step, &site);
    const c10::InferenceMode normal_tensors(false);
    const c10::AutoGradMode no_grad(false);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);

    Launch launch(actor.name, stream);
    for (const Address& operand : operands_) {
      launch.operands.push_back({operand.name, operand.tensor(), operand.use});
    }
    torch::jit::Stack stack = arguments_;
    replace_tensors(stack, [&](size_t position) { return launch.operands[position].tensor; });
    const c10::DispatchKeySet device_key(c10::DispatchKey::PrivateUse1);
    if (checks_itself_) return op_.redispatchBoxed(device_key, &stack);

    std::vector<at::Tensor> places;
    for (const std::optional<Address>& result : results_) {
      places.push_back(result ? result->tensor() : at::Tensor());
      if (result) launch.add_result(places.back());
    }
    launch.check();
    {
      const FusedCall one_kernel;
      op_.redispatchBoxed(device_key, &stack);
      deliver(stack, places);
    }
    launch.finish();
  }

  const Actor actor;

 private:
  // A graph's own memory is safe. It may also use what other graphs of its pool have dropped.
  bool should_keep(const at::Tensor& tensor) const {
    GraphMemory* const memory = actor.stream->graph_memory;
    const Block* const block = block_under(tensor);
    if (!memory) return true;  // on a stalled stream
    return block && block->pool == memory->pool && !memory->holds(block, tensor.storage().nbytes());
  }

  static void replace_tensors(torch::jit::Stack& stack,
                              c10::function_ref<at::Tensor(size_t)> with) {
    size_t position = 0;
    for (c10::IValue& argument : stack) {
      change_each_leaf(argument, [&](c10::IValue& value) {
        if (is_npu_tensor(value)) value = with(position++);
      });
    }
  }

  void deliver(const torch::jit::Stack& results, at::TensorList places) const {
    size_t position = 0;
    for (const c10::IValue& result : results) {
      for_each_leaf(result, [&](const c10::IValue& value) {
        if (!is_defined_tensor(value) || position == places.size()) return;
        const at::Tensor& place = places[position++];
        if (!place.defined()) return;
        TORCH_CHECK(place.sizes() == value.toTensor().sizes(), actor.name, " gave shape ",
                    place.sizes(), " when it was captured at ", actor.site.text(), ", but ",
                    value.toTensor().sizes(), " in the replay; a graph's shapes cannot change");
        place.copy_(value.toTensor());
      });
    }
  }

  c10::OperatorHandle op_;
  torch::jit::Stack arguments_;
  bool checks_itself_;
  std::vector<Address> operands_;
  std::vector<std::optional<Address>> results_;
};
using CallPtr = std::shared_ptr<RecordedCall>;

// The calls of one step. A task group's can be replaced, even while a replay waits to run them.
struct Task {
  std::vector<CallPtr> calls;
  bool is_group = false;
  std::unique_ptr<GraphMemory> memory = {};  // what the latest update allocated
};

}  // namespace foothill::npu
