"""The commands around the lessons: `lab`, `doctor` and `grade`."""
