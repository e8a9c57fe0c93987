"""A lesson's claims about its own results, which stop the build and the tests, but never a learner."""

import os

TESTING_VARIABLE = "YOLO_EDU_TESTING"  # the environment variable that the build, the tests and `grade` set


def is_testing() -> bool:
    return bool(os.environ.get(TESTING_VARIABLE))


def expect(condition: object, message: str) -> None:
    """Print a note if `condition` is false. `message` states the claim: "the loss falls below 0.1".

    In the build and the tests, raise an `AssertionError` instead.
    """
    if condition:
        return
    if is_testing():
        raise AssertionError(f"Expected that {message}")
    print(f"Note: the lesson expects that {message.rstrip('.')}, but your result is different.")
    print("  That is normal if you changed a number or stopped a cell. You can continue.")
