"""The sheet. Its text is always as many ems wide, so one design serves every size."""

from dataclasses import dataclass

MM_PER_REM = 25.4 / 7.2  # type of 10 points
TEXT_WIDTH, TOP_MARGIN, BOTTOM_MARGIN = 174, 17, 14  # mm, at scale 1
TEXT_REMS = TEXT_WIDTH / MM_PER_REM


@dataclass(frozen=True)
class Paper:
    name: str
    width: float  # mm
    height: float
    scale: float = 1  # of type, plots and margins

    @property
    def margins(self) -> tuple[float, float, float]:
        """Top, sides and bottom, in mm."""
        return TOP_MARGIN * self.scale, (self.width - TEXT_WIDTH * self.scale) / 2, BOTTOM_MARGIN * self.scale

    @property
    def room(self) -> float:
        """The height of the text, in rems."""
        return (self.height / self.scale - TOP_MARGIN - BOTTOM_MARGIN) / MM_PER_REM


PAPERS = {
    paper.name: paper
    for paper in (
        Paper("A3", 297, 420, 297 / 210),
        Paper("A4", 210, 297),
        Paper("A5", 148, 210, 148 / 210),
        Paper("Letter", 215.9, 279.4),
        Paper("Legal", 215.9, 355.6),
    )
}
