"""`yolo-edu doctor`: checks of the installation."""

from typer import Exit


def run_doctor() -> None:
    """Check that this computer is ready for the course, and say how to fix what is not.

    It takes under a minute, and uses no network. The exit status is 1 if a check fails.

    \b
    Example:
      yolo-edu doctor
    """
    from yolo_edu.course.classroom.doctor import run_checks

    failure_count = 0
    for name, diagnostic in run_checks():
        print(f"{diagnostic.status:5} {name:9} {diagnostic.summary}", flush=True)
        if diagnostic.fix:
            print(f"{'':15} To fix: {diagnostic.fix}")
        failure_count += diagnostic.status == "FAIL"
    print(f"{failure_count} of the checks failed." if failure_count else "Ready for the course.")
    raise Exit(min(failure_count, 1))
