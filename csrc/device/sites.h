// Finds the line of the program that is running. Every launch does this, since any may turn out to
// be the first half of a race, so each line is worded only once and then found in a table.
#pragma once

#include <torch/csrc/autograd/graph_task.h>

#include <filesystem>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "devices.h"
#include "python.h"

namespace foothill::npu {

// A copy of the text that lasts as long as the process. Equal texts share one.
inline const char* interned(std::string text) {
  static auto* const mutex = new std::mutex;
  static auto* const texts = new std::unordered_set<std::string>;
  const std::lock_guard lock(*mutex);
  return texts->insert(std::move(text)).first->c_str();
}

// Where some work was asked for.
struct Site {
  const char* line = nullptr;         // such as "train.py:12 in step"
  const char* replayed_at = nullptr;  // if the work is a graph's

  std::string text() const {
    const std::string first = line ? line : "a line of PyTorch's own";
    return replayed_at ? first + ", replayed at " + replayed_at : first;
  }
};

// A frame whose module or file begins with one of these is not the program's. See violations.py.
inline auto* const library_prefixes = new std::vector<std::string>;

// The program's lines, by code object and instruction. The GIL protects it.
class Lines {
 public:
  // The innermost line of the program itself, or null if this thread has none.
  const char* running() {
    void* const thread = PyGILState_GetThisThreadState();
    if (!thread) return nullptr;
    const WithGil gil;
    for (PythonObject frame(PyThreadState_GetFrame(thread)); frame;
         frame.reset(PyFrame_GetBack(frame.get()))) {
      if (const char* line = line_of(frame.get())) return line;
    }
    return nullptr;
  }

 private:
  // A program that calls `exec` in a loop makes code without end.
  static constexpr size_t kMostCodes = 1 << 14;

  struct Code {
    PythonObject object;  // so that no other code takes its address
    std::string file, function;
    bool is_library;
    std::unordered_map<int, const char*> lines = {};
  };

  const char* line_of(PyObject* frame) {
    PythonObject object(PyFrame_GetCode(frame));
    auto found = codes_.find(object.get());
    if (found == codes_.end()) {
      if (codes_.size() == kMostCodes) std::exchange(codes_, {});
      PyObject* const key = object.get();
      found = codes_.emplace(key, read(std::move(object), frame)).first;
    }
    Code& code = found->second;
    if (code.is_library) return nullptr;
    // Finding a line's number takes time that grows with the code's length.
    const char*& line =
        code.lines[(PyFrame_GetLasti ? PyFrame_GetLasti : PyFrame_GetLineNumber)(frame)];
    if (!line) {
      line =
          interned(c10::str(code.file, ":", PyFrame_GetLineNumber(frame), " in ", code.function));
    }
    return line;
  }

  static Code read(PythonObject code, PyObject* frame) {
    const auto attribute = [](PyObject* object, const char* name) {
      return PythonObject(PyObject_GetAttrString(object, name));
    };
    std::string file = text_of(attribute(code.get(), "co_filename").get());
    std::string function = text_of(attribute(code.get(), "co_name").get());
    const std::string module =
        text_of(PyDict_GetItemString(attribute(frame, "f_globals").get(), "__name__")) + ".";
    const bool is_library = std::ranges::any_of(*library_prefixes, [&](const std::string& prefix) {
      return module.starts_with(prefix) || (prefix[0] == '<' && file.starts_with(prefix));
    });
    std::error_code ignored;
    const std::string folder = std::filesystem::current_path(ignored).string() + "/";
    if (folder.size() > 1 && file.starts_with(folder)) file.erase(0, folder.size());
    return {std::move(code), std::move(file), std::move(function), is_library};
  }

  static std::string text_of(PyObject* object) {
    if (const char* text = object ? PyUnicode_AsUTF8(object) : nullptr) return text;
    PyErr_Clear();
    return "?";
  }

  std::unordered_map<PyObject*, Code> codes_;
};
inline auto* const lines = new Lines;

// Set while a step of a graph runs.
inline thread_local const Site* site_of_step = nullptr;
// Where the latest backward pass began.
inline std::atomic<const char*> backward_line{"a backward pass"};
// Until then, a backward pass does not take the GIL to look for a hook's lines.
inline std::atomic<bool> program_has_made_a_stream{false};

inline void note_backward_pass() {
  if (const char* line = lines->running()) {
    backward_line = interned(c10::str("the backward pass of ", line));
  }
}

inline Site here() {
  if (site_of_step) return *site_of_step;
  if (torch::autograd::get_current_graph_task_id() < 0) return {lines->running()};
  const char* const line = program_has_made_a_stream ? lines->running() : nullptr;
  return {line ? line : backward_line.load()};
}

}  // namespace foothill::npu
