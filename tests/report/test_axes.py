import numpy as np

from regpipe.report.plots.drawing import draw
from regpipe.report.plots.plot import Axis, Plot, Points, Rule, Style


def test_a_log_axis_spaces_its_decades_evenly_and_leaves_off_zero():
    x = np.array([0, 0.1, 1, 10, 100, 1000])
    picture = draw(Plot("", Axis(log=True), Axis(log=True), (Points(x, x), Rule(y=5)), 120, 60))
    for labels, side in ((picture.x_labels, "left"), (picture.y_labels, "top")):
        assert [each.text for each in labels] == ["0.1", "1", "10", "100", "1000"]
        assert np.ptp(np.diff([getattr(each, side) for each in labels])) < 0.2
    assert "nan" not in picture.source


def test_hollow_points_are_stroked_and_not_filled():
    def points(hollow):
        layer = Points(np.array([1.0, 2]), np.array([1.0, 2]), Style("#123456", "s", hollow=hollow))
        return draw(Plot("", Axis(), Axis(), (layer,), 120, 60)).source

    assert "fill: %23123456" in points(hollow=False)
    assert "fill: %23123456" not in points(hollow=True)
    assert "stroke: %23123456" in points(hollow=True)
