"""Where episodes come from: suites, files, the map pool and timetables."""
