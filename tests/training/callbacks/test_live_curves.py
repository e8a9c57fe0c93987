"""The time left, which the curves show during a run."""

from types import SimpleNamespace

from yolo_edu.plots.style import subplots
from yolo_edu.training.callbacks import live_curves


def test_curves_show_the_time_left_from_the_speed_since_the_first_step(monkeypatch):
    clock, bundles = SimpleNamespace(monotonic=lambda: 0), []
    monkeypatch.setattr(live_curves, "time", clock)
    monkeypatch.setattr(live_curves, "plot_run", lambda _: subplots()[0])
    curves = live_curves.LiveCurves()
    monkeypatch.setattr(curves.output, "show", bundles.append)
    for seconds, progress in (100, 0.5), (130, 0.625):  # a resumed run, which took 100 s to start
        clock.monotonic = lambda seconds=seconds: seconds
        curves.on_step_end(None, None, progress)
    curves.on_train_end(None)
    during, final = (bundle["text/plain"] for bundle in bundles)
    assert during.endswith("62% done, 01:30 left") and "left" not in final
