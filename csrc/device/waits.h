// What records and waits mean: a stream's for another, and the host's for a stream or a device.
#pragma once

#include "graphs.h"
#include "pinned_copies.h"
#include "traits.h"

namespace foothill::npu {

// Gives a step to its stream, which applies it now, captures it, or keeps it until it is due.
inline void submit(Step step) {
  std::unique_lock lock(*order_mutex);
  Stream& stream = *step.stream;
  if (step.kind == Step::kWait && step.moment->is_captured) {
    if (Graph* const graph = step.moment->capture) {
      TORCH_CHECK(!stream.capture || stream.capture == graph, stream.name(),
                  " is being captured, so it cannot wait for another capture");
      graph->join(stream);
    } else if (!(step.moment = step.moment->replayed)) {
      return;
    }
  }
  if (stream.capture && !is_running_step) return stream.capture.load()->add(std::move(step));
  if (is_running_step || !(stream.backlog || step.is_blocked() || step.task)) {
    step.apply();
  } else {
    backlog->push(std::move(step));
  }
  lock.unlock();
  backlog->advance();
}

inline MomentPtr record(Stream& stream) {
  MomentPtr moment = new_moment(stream);
  submit({Step::kRecord, &stream, moment});
  return moment;
}

inline void stream_waits_for(Stream& stream, MomentPtr moment) {
  submit({Step::kWait, &stream, std::move(moment)});
}

inline void stream_waits_for(Stream& stream, Stream& other) {
  if (&stream != &other) stream_waits_for(stream, record(other));
}

// Whether what is launched on a stream now is kept for later.
inline bool defers(const Stream& stream) {
  if (!stream.capture && !stream.task && !stream.backlog) return false;
  return !is_running_step && (stream.capture || stream.task || backlog->is_stalled(stream));
}

// Keeps a call for later.
inline void defer(CallPtr call) {
  Stream& stream = *call->actor.stream;
  if (Task* const group = stream.task) {
    const std::lock_guard lock(*order_mutex);
    return group->calls.push_back(std::move(call));
  }
  submit({Step::kRun, &stream, {}, std::make_shared<Task>(Task{{std::move(call)}})});
}

// In each of the host's waits, `what` names the call that waits, for a message.

inline void refuse_wait_in_capture(Graph& graph, const std::string& what) {
  Fault{"wait in a capture",
        {"First: the capture begins at " + graph.began_at.text(),
         c10::str("Then: ", what, " makes the host wait, at ", here().text())}}
      .report();
  graph.catch_up();
}

inline void host_follows(const Clock& clock, const Clock& made_after) {
  {
    const std::lock_guard lock(*order_mutex);
    host_clock->merge(clock);
    host_clock->merge(made_after);
  }
  pinned_copies->settle();
}

inline void host_waits_for(Stream& stream, const char* what, Wait wait = Wait::kYes) {
  if (wait == Wait::kNo || is_running_step) return;
  if (Graph* const graph = stream.capture) {
    if (wait == Wait::kYes) refuse_wait_in_capture(*graph, what);
    return;
  }
  if (wait == Wait::kYes) backlog->wait_until(what, [&] { return !stream.backlog; });
  host_follows(stream.clock, stream.made_after);
}

// With kPerhaps it is a query, which never blocks. Returns whether the moment has been reached.
inline bool host_waits_for(MomentPtr moment, const char* what, Wait wait = Wait::kYes) {
  if (moment->is_captured) {
    std::unique_lock lock(*order_mutex);
    Graph* const graph = moment->capture;
    moment = moment->replayed;
    lock.unlock();
    if (graph && wait == Wait::kYes) refuse_wait_in_capture(*graph, what);
    if (graph || !moment) return true;
  }
  if (wait == Wait::kYes) backlog->wait_until(what, [&] { return moment->is_reached; });
  std::unique_lock lock(*order_mutex);
  if (!moment->is_reached) return false;
  lock.unlock();
  host_follows(moment->clock, moment->made_after);
  return true;
}

inline void host_waits_for_device(c10::DeviceIndex device, const char* what,
                                  Wait wait = Wait::kYes) {
  std::unique_lock lock(*order_mutex);
  std::vector<Stream*> streams = *all_streams;
  lock.unlock();
  std::erase_if(streams, [&](const Stream* stream) { return stream->id.device_index() != device; });
  // What another thread may do during a capture depends on its mode, so that is let through.
  const Graph* refused = nullptr;
  for (Stream* stream : streams) {
    const Graph* const graph = stream->capture;
    const bool is_ours =
        graph && (graph->thread == std::this_thread::get_id() || stream == &current_stream(device));
    if (graph && (!is_ours || std::exchange(refused, graph) == graph)) continue;
    host_waits_for(*stream, what, wait);
  }
}

}  // namespace foothill::npu
