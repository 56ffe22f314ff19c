#include "epifuse/Support/Progress.h"

#include "llvm/ADT/STLExtras.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <vector>

using namespace std::chrono_literals;

namespace epifuse {

using Clock = std::chrono::steady_clock;

namespace {
struct Screen {
  /// Replaces the line that was drawn last.
  void draw(std::string line);
  void redraw();

  /// Read without the lock, so that the library pays nothing.
  std::atomic<bool> isOn = false;
  /// The columns that the line has taken.
  std::atomic<size_t> width = 0;

  std::mutex mutex;
  std::condition_variable switchedOff;
  Clock::time_point start;
  std::vector<const Activity *> activities;
  std::optional<pthread_t> ticker;
};
} // namespace

static Screen &screen() {
  // It outlives any thread that still compiles while the process exits.
  static auto *only = new Screen;
  return *only;
}

/// Unlike llvm::errs(), this does not make a terminal that has gone an error.
static void writeToTerminal(llvm::StringRef text) {
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
}

void Screen::draw(std::string line) {
  // A line that wraps cannot be drawn over.
  winsize terminal = {};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col > 0)
    line.resize(std::min<size_t>(line.size(), terminal.ws_col - 1));
  // Spaces erase on every terminal, which escape sequences do not.
  size_t before = width.exchange(line.size());
  if (before > line.size())
    line += std::string(before - line.size(), ' ') + "\r" + line;
  if (!line.empty())
    writeToTerminal("\r" + line);
}

void Screen::redraw() {
  Clock::duration elapsed = Clock::now() - start;
  if (activities.empty() || elapsed < 2s)
    draw("");
  else
    draw(activities.back()->describe() + " (" + std::to_string(elapsed / 1s) +
         " s)");
}

Activity::Activity(const llvm::Twine &name, size_t total) : total(total) {
  if (!screen().isOn)
    return;
  this->name = name.str();
  std::scoped_lock lock(screen().mutex);
  screen().activities.push_back(this);
  screen().redraw();
}

Activity::~Activity() {
  if (name.empty())
    return;
  std::scoped_lock lock(screen().mutex);
  llvm::erase(screen().activities, this);
  screen().redraw();
}

void Activity::advance() {
  if (name.empty())
    return;
  std::scoped_lock lock(screen().mutex);
  ++done;
  screen().redraw();
}

std::string Activity::describe() const {
  if (total == 0)
    return name;
  return name + ": " + std::to_string(done) + " of " + std::to_string(total);
}

/// Keeps the seconds going during work that has no parts to count.
static void *tick(void *) {
  std::unique_lock lock(screen().mutex);
  while (!screen().switchedOff.wait_for(lock, 500ms,
                                        [] { return !screen().isOn; }))
    screen().redraw();
  return nullptr;
}

ProgressDisplay::ProgressDisplay() {
  if (!isatty(STDERR_FILENO))
    return;
  std::scoped_lock lock(screen().mutex);
  if (screen().isOn.exchange(true))
    return;
  isShown = true;
  screen().start = Clock::now();
  // Where no thread can be started, only the activities redraw the line.
  if (pthread_t thread; pthread_create(&thread, nullptr, tick, nullptr) == 0)
    screen().ticker = thread;
}

ProgressDisplay::~ProgressDisplay() {
  if (!isShown)
    return;
  std::unique_lock lock(screen().mutex);
  screen().isOn = false;
  std::optional<pthread_t> ticker = std::exchange(screen().ticker, {});
  lock.unlock();
  screen().switchedOff.notify_all();
  if (ticker)
    pthread_join(*ticker, nullptr);
}

void ProgressDisplay::abandon() {
  // Memory may have run out, and this very thread may hold the lock.
  screen().isOn = false;
  if (screen().width > 0)
    writeToTerminal("\n");
}

} // namespace epifuse
