// Captures the work that is given to a stream, and to those that join it, and replays it.
#pragma once

#include <thread>

#include "backlog.h"

namespace foothill::npu {

class Graph : public std::enable_shared_from_this<Graph> {
 public:
  Graph(Stream& origin, int64_t pool) : origin_(origin), memory_(pool) {}

  void begin() {
    const std::lock_guard lock(*order_mutex);
    TORCH_CHECK(
        origin_.id.id() != 0,
        "a graph cannot be captured on the default stream; use `with torch.npu.graph(...)`, "
        "or make another stream current");
    TORCH_CHECK(!origin_.capture, origin_.name(), " is being captured already, since ",
                origin_.capture.load()->began_at.text());
    while_capturing_ = shared_from_this();
    join(origin_);
  }

  // This and `add` need the mutex.
  void join(Stream& stream) {
    stream.capture = this;
    stream.graph_memory = &memory_;
    members_[&stream];
    memory_.has_branches = members_.size() > 1;
  }

  void add(Step step) {
    Member& member = members_.at(step.stream);
    if (step.kind == Step::kRun) member.last_work = member.clock.advance(step.stream->index);
    if (step.kind == Step::kRecord && !step.moment->is_external) {
      step.moment->is_captured = true;
      step.moment->capture = this;
      step.moment->clock = member.clock;
    }
    if (step.kind == Step::kWait && step.moment->is_captured)
      member.clock.merge(step.moment->clock);
    steps_.push_back(std::move(step));
  }

  // With `is_abandoned`, the capture has failed already, and nothing more is reported.
  void end(bool is_abandoned) {
    const auto self = shared_from_this();
    std::optional<Fault> fault;
    {
      const std::lock_guard lock(*order_mutex);
      for (auto& [stream, member] : members_) {
        stream->capture = nullptr;
        stream->graph_memory = nullptr;
        stream->task = nullptr;
        if (!members_.at(&origin_).clock.covers(member.last_work)) fault = unjoined(*stream);
      }
      for (const Step& step : steps_) {
        if (step.kind == Step::kRecord) step.moment->capture = nullptr;
      }
      while_capturing_.reset();
    }
    if (!fault || is_abandoned) return;
    fault->facts.push_back("Then: the capture ends without waiting for that, at " + here().text());
    fault->report();
  }

  void replay() {
    Stream& stream = current_stream(origin_.id.device_index());
    TORCH_CHECK(!stream.capture, "a graph cannot be replayed on a stream that is being captured");
    submit(stream, 0, /*is_catching_up=*/false);
  }

  // Runs what has been captured since the last call, for a program that reads a value during the
  // capture and is let through.
  void catch_up() {
    Stream& stream = draw_stream(origin_.id.device_index(), Pool::kGraphs);
    std::unique_lock lock(*order_mutex);
    stream.clock.merge(origin_.clock);
    const size_t first = std::exchange(caught_up_, steps_.size());
    lock.unlock();
    submit(stream, first, /*is_catching_up=*/true);
    lock.lock();
    host_clock->merge(stream.clock);
  }

  const Site began_at = here();
  const std::thread::id thread = std::this_thread::get_id();

 private:
  // A stream in the capture. Its clock orders captured steps only.
  struct Member {
    Clock clock;
    Stamp last_work;
    Stream* branch = nullptr;  // where its steps run in a replay
  };

  Fault unjoined(const Stream& stream) const {
    std::string first = stream.name() + " is given work";
    for (const Step& step : steps_) {
      if (step.stream != &stream || !step.task || step.task->calls.empty()) continue;
      first = step.task->calls.back()->actor.doing("is captured");
    }
    return {"unjoined", {"First: " + first}};
  }

  void submit(Stream& stream, size_t first, bool is_catching_up) {
    const auto replay = std::make_shared<Replay>(Replay{here().line, shared_from_this()});
    // Before anything runs. A task group is checked when it is due, as it may be updated by then.
    for (size_t position = first; position < steps_.size(); ++position) {
      const Task* const task = steps_[position].task.get();
      if (task && !task->is_group) task->calls[0]->check_memory(replay->line, replay->kept);
    }
    for (auto& [member_stream, member] : members_) {
      if (member_stream == &origin_ || member.branch) continue;
      member.branch = &draw_stream(member_stream->id.device_index(), Pool::kGraphs);
    }

    std::unique_lock lock(*order_mutex);
    for (size_t position = first; position < steps_.size(); ++position) {
      Step step = steps_[position];
      if (is_catching_up && step.moment && step.moment->is_external) continue;
      step.stream = step.stream == &origin_ ? &stream : members_.at(step.stream).branch;
      step.replay = replay;
      if (step.moment && step.moment->is_captured) {
        if (step.kind == Step::kRecord) step.moment->replayed = new_moment(*step.stream);
        step.moment = step.moment->replayed;
      }
      backlog->push(std::move(step));
    }
    for (const auto& [member_stream, member] : members_) {
      if (!member.branch) continue;
      const MomentPtr end = new_moment(*member.branch);
      backlog->push({Step::kRecord, member.branch, end});
      backlog->push({Step::kWait, &stream, end});
    }
    lock.unlock();
    backlog->advance();
  }

  Stream& origin_;
  GraphMemory memory_;
  std::map<Stream*, Member> members_;
  std::vector<Step> steps_;
  size_t caught_up_ = 0;
  std::shared_ptr<Graph> while_capturing_;  // streams point at the graph meanwhile
};

// The work between graph_task_group_begin and _end, which graph_task_update_begin and _end replace.
class TaskGroup {
 public:
  void begin(Stream& stream) {
    const std::lock_guard lock(*order_mutex);
    TORCH_CHECK(stream.capture, "graph_task_group_begin needs a stream that is being captured");
    TORCH_CHECK(!stream.task, stream.name(), " is in a task group already");
    stream.capture.load()->add({Step::kRun, &stream, {}, task_});
    stream.task = task_.get();
  }

  void end(Stream& stream) {
    if (stream.task == task_.get()) stream.task = nullptr;
  }

  void begin_update(Stream& stream) {
    TORCH_CHECK(!stream.capture,
                "graph_task_update_begin needs a stream that is not being captured");
    TORCH_CHECK(!stream.task, stream.name(), " is updating a task group already");
    next_ = Task{{}, /*is_group=*/true, std::make_unique<GraphMemory>(kUpdatePool)};
    stream.graph_memory = next_.memory.get();
    stream.task = &next_;
  }

  void end_update(Stream& stream) {
    stream.task = nullptr;
    stream.graph_memory = nullptr;
    {
      const std::lock_guard lock(*order_mutex);
      std::swap(task_->calls, next_.calls);
      std::swap(task_->memory, next_.memory);
    }
    next_ = {};
  }

  void replace_operand(size_t position, const at::Tensor& tensor) {
    const auto changed = std::make_shared<RecordedCall>(*task_->calls.at(0));
    changed->replace_operand(position, tensor);
    const CallPtr old = task_->calls[0];
    const std::lock_guard lock(*order_mutex);
    task_->calls[0] = changed;
  }

 private:
  static constexpr int64_t kUpdatePool = -1;

  const std::shared_ptr<Task> task_ = std::make_shared<Task>(Task{{}, /*is_group=*/true});
  Task next_;
};

}  // namespace foothill::npu
