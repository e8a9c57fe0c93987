"""The imports of every worker process. On Linux the fork server runs this once, and the workers share it."""

import torch
import torch._dynamo  # the first optimizer imports it, which takes seconds

from yolo_edu.course.classroom.grading.lessons import LESSON_SCRIPTS, list_exercises, load_exercise

torch.set_num_threads(1)  # a thread pool would not survive the fork
for lesson in LESSON_SCRIPTS:
    for name in list_exercises(lesson):
        load_exercise(lesson, name)
