// Long work says what it is doing, in one line of a terminal that is redrawn in
// place:
//
//   Generating code: 12 of 31 (4 s)
//
// Whatever may take long declares an Activity. Only the command has a display,
// so a program that calls the library keeps its standard error to itself.

#ifndef EPIFUSE_SUPPORT_PROGRESS_H
#define EPIFUSE_SUPPORT_PROGRESS_H

#include "llvm/ADT/Twine.h"

#include <string>

namespace epifuse {

/// The newest one is shown. Nothing else should be printed while one exists,
/// and the line is erased when the last has ended.
class Activity {
public:
  /// Without a `total`, its parts are not counted.
  explicit Activity(const llvm::Twine &name, size_t total = 0);
  Activity(const Activity &) = delete;
  ~Activity();

  /// One more part is done. Any thread may say so.
  void advance();
  std::string describe() const;

private:
  std::string name;
  size_t total;
  size_t done = 0;
};

/// Shows the activities from two seconds on, if standard error is a terminal.
class ProgressDisplay {
public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay &) = delete;
  ~ProgressDisplay();

  /// Makes room for a last message, when the activities will not end.
  static void abandon();

private:
  bool isShown = false;
};

} // namespace epifuse

#endif // EPIFUSE_SUPPORT_PROGRESS_H
