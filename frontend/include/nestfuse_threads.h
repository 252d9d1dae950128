// With NF_THREADS defined, a design of nestfuse runs each task in a thread, and no FIFO holds more than its depth.
// If every thread waits and none can go on, the program says what each waits for, and exits with 1.

#ifndef NESTFUSE_THREADS_H
#define NESTFUSE_THREADS_H

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stdio.h>
#include <stdlib.h>
#include <string>
#include <thread>
#include <vector>

namespace nestfuse {
[[noreturn]] inline void fail(const std::string &message) {
  fflush(stdout);
  fprintf(stderr, "ERROR: %s\n", message.c_str());
  _Exit(1);
}

inline std::string &task_name() {
  static thread_local std::string name;
  return name;
}

// Who waits for what. Only a thread that runs can end a wait, so when all wait in vain that is for ever.
struct monitor {
  struct wait {
    std::function<bool()> is_over;
    std::string task, what;
  };
  std::mutex lock;
  std::list<const wait *> waits;
  size_t threads = 1;

  static monitor &only() {
    static monitor shared;
    return shared;
  }

  void check() const {
    if (waits.size() < threads) return;
    std::vector<std::string> lines;
    for (const wait *each : waits) {
      if (each->is_over()) return;
      if (!each->task.empty()) lines.push_back("\n  " + each->task + " waits " + each->what);
    }
    std::sort(lines.begin(), lines.end());
    std::string message = "deadlock:";
    for (const std::string &line : lines) message += line;
    fail(message);
  }
};

// Something that threads wait for. What `is_over` reads must be atomic.
class event {
  std::condition_variable changed;
  std::atomic<int> sleepers{0};

public:
  template <typename Test> void await(Test is_over, const char *what, const std::string &subject) {
    // On another core, the other end is often about to act.
    for (int tries = 0; tries < 256; tries++)
      if (is_over()) return;
    monitor &all = monitor::only();
    const monitor::wait own{is_over, task_name(), what + subject};
    std::unique_lock<std::mutex> guard(all.lock);
    const auto entry = all.waits.insert(all.waits.end(), &own);
    for (sleepers++; !is_over(); changed.wait(guard)) all.check();
    sleepers--;
    all.waits.erase(entry);
  }

  void announce() {
    if (sleepers == 0) return;
    { std::lock_guard<std::mutex> guard(monitor::only().lock); }
    changed.notify_all();
  }
};

// Until it is given a depth it is a port, which the caller fills or empties while no task runs.
template <typename T> class fifo {
  std::deque<T> unbounded;
  std::unique_ptr<T[]> ring;
  size_t depth = 0;
  std::atomic<size_t> written{0}, taken{0};
  std::string name;
  event moved;

public:
  void bound(size_t items, const std::string &its_name) {
    ring.reset(new T[items]), depth = items, name = its_name;
  }
  size_t size() const { return written - taken; }

  void push(const T &item) {
    if (depth == 0) return unbounded.push_back(item), void(written++);
    moved.await([this] { return size() < depth; }, "to write the full ", name);
    ring[written % depth] = item;
    written++;
    moved.announce();
  }

  T pop() {
    if (depth == 0 && size() == 0) fail("an empty hls::stream is read");
    moved.await([this] { return size() > 0; }, "to read the empty ", name);
    const T item = depth == 0 ? unbounded.front() : ring[taken % depth];
    if (depth == 0) unbounded.pop_front();
    taken++;
    moved.announce();
    return item;
  }
};

template <typename Stream> void bound(Stream &stream, size_t depth, const std::string &name) {
  stream.items.bound(depth, name);
}
template <typename Stream, size_t N> void bound(Stream (&lanes)[N], size_t depth, const std::string &name) {
  for (size_t lane = 0; lane < N; lane++) bound(lanes[lane], depth, name + "[" + std::to_string(lane) + "]");
}

// The tasks of one region. Its end waits for them all.
class region {
  struct task {
    std::string name;
    std::atomic<bool> has_ended{false};
    std::thread thread;
  };
  std::list<task> tasks;
  event ended;

  void await(const task &other) {
    ended.await([&other] { return other.has_ended.load(); }, "for the end of ", other.name);
  }

public:
  // `after` names the tasks that must end first, between spaces, and `call` is the text of `work`.
  void start(const std::string &after, const std::string &call, std::function<void()> work) {
    std::vector<const task *> earlier;
    for (const task &other : tasks)
      if ((" " + after + " ").find(" " + other.name + " ") != std::string::npos) earlier.push_back(&other);
    tasks.emplace_back();
    task &own = tasks.back();
    own.name = call.substr(0, call.find('('));
    monitor &all = monitor::only();
    std::lock_guard<std::mutex> guard(all.lock);
    all.threads++;
    own.thread = std::thread([this, &own, &all, earlier, work] {
      task_name() = own.name;
      for (const task *other : earlier) await(*other);
      work();
      own.has_ended = true;
      ended.announce();
      std::lock_guard<std::mutex> guard(all.lock);
      all.threads--;
      all.check();
    });
  }

  ~region() {
    for (task &each : tasks) await(each);
    for (task &each : tasks) each.thread.join();
  }
};
} // namespace nestfuse

#define nf_tasks nestfuse::region nf_region
#define nf_depth(fifos, depth) nestfuse::bound(fifos, depth, #fifos)
#define nf_task(call) nf_task_after("", call)
#define nf_task_after(tasks, call) nf_region.start(tasks, #call, [&] { call; })

#endif
