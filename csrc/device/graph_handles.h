// Graphs, task groups and ExternalEvents, for torch_npu/npu/graphs.py, which holds them by number.
#pragma once

#include <torch/library.h>

#include <variant>

#include "waits.h"

namespace foothill::npu {

class Handles {
 public:
  template <class T>
  int64_t add(std::shared_ptr<T> object) {
    const std::lock_guard lock(*order_mutex);
    objects_.emplace(++last_, std::move(object));
    return last_;
  }

  template <class T>
  std::shared_ptr<T> find(int64_t handle) {
    const std::lock_guard lock(*order_mutex);
    return std::get<std::shared_ptr<T>>(objects_.at(handle));
  }

  void release(int64_t handle) {
    std::unique_lock lock(*order_mutex);
    const auto entry = objects_.extract(handle);
    lock.unlock();
  }

 private:
  std::map<int64_t, std::variant<std::shared_ptr<Graph>, std::shared_ptr<TaskGroup>, MomentPtr>>
      objects_;
  int64_t last_ = 0;
};
inline auto* const handles = new Handles;

inline int64_t begin_capture(int64_t pool) {
  const auto graph = std::make_shared<Graph>(current_stream(), pool);
  graph->begin();
  return handles->add(graph);
}

// Each of the rest is one operator with a choice of actions, since every signature is slow to
// compile. A stream comes as its device and its id.

inline void act_on_graph(int64_t handle, std::string action) {
  start();
  const auto graph = handles->find<Graph>(handle);
  action == "replay" ? graph->replay() : graph->end(/*is_abandoned=*/action == "abandon");
}

inline void act_on_stream(int64_t handle, std::string action, c10::Device device, int64_t id) {
  Stream& stream = stream_of(checked_index(device), id);
  if (action == "record" || action == "wait" || action == "reset") {
    const auto kind = action == "record" ? Step::kRecord
                      : action == "wait" ? Step::kWait
                                         : Step::kReset;
    return submit({kind, &stream, handles->find<Moment>(handle), {}, here()});
  }
  const auto group = handles->find<TaskGroup>(handle);
  if (action == "begin") group->begin(stream);
  if (action == "end") group->end(stream);
  if (action == "begin update") group->begin_update(stream);
  if (action == "end update") group->end_update(stream);
}

inline int64_t new_handle(bool is_task_group) {
  return is_task_group ? handles->add(std::make_shared<TaskGroup>())
                       : handles->add(std::make_shared<Moment>(Moment{.is_external = true}));
}

inline void replace_operand(int64_t group, int64_t position, const at::Tensor& tensor) {
  handles->find<TaskGroup>(group)->replace_operand(position, tensor);
}

inline void define_graph_operators(torch::Library& library) {
  library.def("begin_capture", TORCH_FN(begin_capture));
  library.def("act_on_graph", TORCH_FN(act_on_graph));
  library.def("act_on_stream", TORCH_FN(act_on_stream));
  library.def("new_handle", TORCH_FN(new_handle));
  library.def("replace_operand", TORCH_FN(replace_operand));
}

}  // namespace foothill::npu
