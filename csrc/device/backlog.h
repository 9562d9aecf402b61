// Work that cannot run yet, because its stream waits for an ExternalEvent that is not set.
//
// NPUGraph.replay returns at once, and the update that lets it go on may come later, or from
// another thread. So a replay's steps join a queue, as does all that is launched behind them, and
// whichever thread lets a step go on runs it.
#pragma once

#include <condition_variable>
#include <list>

#include "recorded_call.h"
#include "unfinished.h"

namespace foothill::npu {

// What the steps of one replay share.
struct Replay {
  const char* line;
  std::shared_ptr<Graph> graph;
  std::vector<BlockPtr> kept = {};
  bool has_failed = false;
};

struct Step {
  enum Kind { kRun, kRecord, kWait, kReset } kind;
  Stream* stream;
  MomentPtr moment = {};
  std::shared_ptr<Task> task = {};
  Site site = {};  // of a wait for an ExternalEvent
  std::shared_ptr<Replay> replay = {};

  bool is_blocked() const { return kind == kWait && moment && !moment->is_reached; }

  // Does all but run a task. The caller holds the mutex.
  void apply() const {
    if (!moment) return;
    if (kind == kWait) stream->clock.merge(moment->clock);
    if (kind == kReset) moment->is_reached = false;
    if (kind == kRecord) {
      moment->is_reached = true;
      moment->clock = stream->clock;
      moment->made_after = stream->made_after;
      moment->time = std::chrono::steady_clock::now();
    }
  }
};

// What such a step launches is due, and is never kept for later again.
inline thread_local bool is_running_step = false;

class Backlog {
 public:
  // The caller holds the mutex, and calls `advance` afterwards.
  void push(Step step) {
    ++step.stream->backlog;
    steps_.push_back(std::move(step));
    is_empty_ = false;
  }

  // Runs every step that can run, unless another thread is doing so. Raises the first failure.
  void advance() {
    if (is_empty_ || is_running_step) return;
    const WithoutGil let_python_run;
    std::unique_lock lock(*order_mutex);
    if (std::exchange(is_advancing_, true)) return;
    std::exception_ptr failure;
    for (auto next = first_due(); next != steps_.end(); next = first_due()) {
      std::list<Step> taken;
      taken.splice(taken.end(), steps_, next);
      Stream& stream = *next->stream;
      next->apply();
      lock.unlock();
      if (auto error = run(*next); !failure) failure = error;
      taken.clear();
      lock.lock();
      --stream.backlog;
      ++steps_run_;
    }
    is_empty_ = steps_.empty();
    is_advancing_ = false;
    progress_.notify_all();
    lock.unlock();
    if (failure) std::rethrow_exception(failure);
  }

  // Whether a stream has steps left, once no thread is running any.
  bool is_stalled(const Stream& stream) {
    if (!stream.backlog || is_running_step) return false;
    const WithoutGil let_python_run;
    std::unique_lock lock(*order_mutex);
    progress_.wait(lock, [&] { return !is_advancing_; });
    return stream.backlog;
  }

  // The host waits, in the call named `what`. `is_over` runs with the mutex held.
  void wait_until(const char* what, c10::function_ref<bool()> is_over) {
    if (is_empty_ || is_running_step) return;
    const WithoutGil let_python_run;
    for (;;) {
      advance();
      std::unique_lock lock(*order_mutex);
      progress_.wait(lock, [&] { return !is_advancing_; });
      if (is_over()) return;
      const uint64_t seen = steps_run_;
      lock.unlock();
      const std::chrono::seconds patience(call_python("seconds_to_wait_for_update").toInt());
      lock.lock();
      const auto has_moved = [&] { return steps_run_ != seen || is_advancing_; };
      if (progress_.wait_for(lock, patience, has_moved)) continue;
      lock.unlock();
      report_stall(what);
    }
  }

 private:
  std::list<Step>::iterator first_due() {
    c10::SmallVector<const Stream*, 4> blocked;
    return std::ranges::find_if(steps_, [&](const Step& step) {
      if (std::ranges::count(blocked, step.stream)) return false;
      if (step.is_blocked()) blocked.push_back(step.stream);
      return !step.is_blocked();
    });
  }

  // After a failure, the rest of that replay computes nothing.
  static std::exception_ptr run(const Step& step) try {
    const Scoped running(is_running_step, true);
    if (step.kind == Step::kWait && step.moment) wait_for_communication(*step.moment);
    if (!step.task || (step.replay && step.replay->has_failed)) return nullptr;
    std::unique_lock lock(*order_mutex);
    const std::vector<CallPtr> calls = step.task->calls;
    lock.unlock();
    const char* const replayed_at = step.replay ? step.replay->line : nullptr;
    for (const CallPtr& call : calls) {
      std::vector<BlockPtr> kept;
      if (step.task->is_group) call->check_memory(replayed_at, kept);
      call->run(*step.stream, replayed_at);
    }
    return nullptr;
  } catch (const std::exception&) {
    if (step.replay) step.replay->has_failed = true;
    return std::current_exception();
  }

  // A step only starts a collective, so that two ranks can both send before either receives.
  static void wait_for_communication(const Moment& moment) {
    std::unique_lock lock(*order_mutex);
    const Clock clock = moment.clock;
    lock.unlock();
    unfinished->wait(
        [&](const Communication& other) { return other.stamp.tick && clock.covers(other.stamp); });
  }

  static bool awaits_the_program(const Step& step) {
    return step.is_blocked() && step.moment->is_external;
  }

  // If the program may go on, so does the stream. If not, all the stalled work is dropped.
  void report_stall(const char* what) {
    std::unique_lock lock(*order_mutex);
    const auto stalled = std::ranges::find_if(steps_, awaits_the_program);
    if (stalled == steps_.end()) return;
    const Site site{stalled->site.line, stalled->replay ? stalled->replay->line : nullptr};
    const std::string stream = stalled->stream->name();
    const Stream* const released = stalled->stream;
    lock.unlock();
    try {
      Fault{"stall",
            {c10::str("First: ", stream, " waits for an ExternalEvent, at ", site.text()),
             c10::str("Then: ", what, " waits for that stream, at ", here().text())}}
          .report();
    } catch (const std::exception&) {
      release(nullptr);
      throw;
    }
    release(released);
  }

  // Ends a stream's waits for ExternalEvents. For null, ends them all, and drops every task.
  void release(const Stream* stream) {
    std::vector<std::shared_ptr<Task>> dropped;
    {
      const std::lock_guard lock(*order_mutex);
      for (Step& step : steps_) {
        if (!stream) dropped.push_back(std::move(step.task));
        const bool is_external_wait =
            step.kind == Step::kWait && step.moment && step.moment->is_external;
        if (is_external_wait && (!stream || step.stream == stream)) step.moment.reset();
      }
    }
    advance();
  }

  std::list<Step> steps_;
  std::atomic<bool> is_empty_{true};
  bool is_advancing_ = false;
  uint64_t steps_run_ = 0;
  std::condition_variable progress_;
};

inline auto* const backlog = new Backlog;

}  // namespace foothill::npu
