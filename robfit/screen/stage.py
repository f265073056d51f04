"""The screen as a stage of the fit: the predictors speak first, and then the response."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import issparse, vstack

from robfit.arrays import Bools, Floats, Ints
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.sample import Sample
from robfit.screen.filler import Filler, narrowed
from robfit.screen.normal import cells_of, rounds
from robfit.screen.response import Witness
from robfit.screen.suspects import Suspects, amiss
from robfit.sparsity import Stored, cells_at, changed_cells, values, with_cells_at, with_gaps_at
from robfit.start.initial import initial_estimate
from robfit.start.refinement import Start, refine
from robfit.start.uneven import uneven

_MOST_HEARINGS, _FEW = 4, 0.01  # the response is heard anew until it changes so few cells a row
_SLIGHT = 0.97  # rows that all know more than this are not worth weighing


@dataclass(frozen=True)
class Screen:
    data: Data  # with the stand-ins
    filler: Filler | None = None  # None if no cell is missing or suspect
    suspects: Suspects | None = None
    hidden: Bools | None = None  # the cells of the base columns that have a stand-in

    @classmethod
    def of(cls, data: Data, settings: Settings) -> Self:
        """Fill the gaps, and replace the cells that the predictors alone show to be wrong."""
        data = data.as_given()
        judges = settings.adaptive_loss and data.factors.any()
        if data.layout is None or not data.x.size or not (judges or data.layout.gaps):
            return cls(data)
        layout = narrowed(data.layout, data.x)
        base, tested = layout.cells(data.x), layout.tested[layout.base]
        judges = judges and tested.any()
        doubtful = judges and amiss(base, tested)
        if not (doubtful or (layout.gaps and np.isnan(base).any())):
            return cls(data)
        base = np.ascontiguousarray(base)
        suspects, filler = (
            Suspects.of(base, layout) if doubtful else (None, Filler.of(base, layout))
        )
        hidden = np.isnan(base)
        if suspects is not None:
            hidden = suspects.marked(hidden, suspects.odds > 0)
        if hidden.any():
            means = filler.given(base, hidden).means
            data = data.with_cells(filler.with_values(data.x, hidden, means))
        return cls(data, filler, suspects, hidden)

    def revised(self, settings: Settings, start: Start) -> tuple[Data, Start]:
        """Let the response vouch for cells, and weigh each row by what it still knows.

        `start` is that of `data`. It is found again if anything changes.
        """
        if self.filler is None or self.hidden is None:
            return self.data, start
        filler, hidden, suspects, data = self.filler, self.hidden, self.suspects, self.data
        given = data.as_given()
        base = filler.layout.cells(given.x)
        for turn in range(1 if suspects is None else rounds(base.size, _MOST_HEARINGS)):
            witness, before = Witness.of(replace(data, sample=given.sample), start, filler), hidden
            if suspects is not None:
                borne_out = witness.log_ratios(base, hidden, suspects)
                hidden = suspects.marked(hidden, suspects.odds > borne_out)
            changes = np.count_nonzero(hidden != before)
            if not changes and (turn or not hidden.any()):
                break
            laws = [filler.given(base, hidden, each) for each in witness.slopes(*cells_of(hidden))]
            found, known = (
                laws[0],
                witness.information(np.mean([law.along for law in laws], axis=0)),
            )
            if not changes and known.min() > _SLIGHT:
                break
            data = given
            if hidden.any():
                data = given.with_cells(filler.with_values(given.x, hidden, found.means))
                data = data.weighed(known, as_precision=settings.family.linear)
            start = _restarted(data, settings, start, witness)
            if changes <= _FEW * len(base):
                break
        return data, start

    def filled(self, x: Stored) -> Stored:
        """Other rows of the same columns, with their gaps filled."""
        layout, filler = self.data.layout, self.filler
        if layout is None or not np.isnan(values(x)).any():
            return x
        if issparse(x):  # their gaps may be in other columns
            layout, filler = narrowed(layout, vstack([self.data.as_given().x, x], "csc")), None
        return (filler or Filler.of(layout.cells(self.data.x), layout)).filled(x)


def _restarted(data: Data, settings: Settings, start: Start, witness: Witness) -> Start:
    """A linear model whose few strong terms left nothing to explain is only refitted."""
    plain = settings.learns and settings.family.linear and data.clusters is None
    if plain and start.learned is None and data.factors.any() and witness.is_sure:
        return uneven(data, settings, refine(data, settings, start.fit.coef, settings.family))
    return initial_estimate(data, settings)


def screened_start(data: Data, settings: Settings) -> tuple[Data, Start]:
    """The data with their stand-ins, and the initial estimate on them."""
    screen = Screen.of(data, settings)
    return screen.revised(settings, initial_estimate(screen.data, settings))


def screened_fold(data: Data, settings: Settings, held_out: Bools) -> tuple[Data, Data]:
    """A fold's training rows, screened by themselves, and its held-out rows.

    In the latter, the cells that the whole data's screen replaced are filled from the former.
    """
    train, test = data.take(~held_out), data.take(held_out)
    if test.given is None:
        return train, test
    screen = Screen.of(train, settings)
    if screen.filler is not None:
        train = screen.revised(settings, initial_estimate(screen.data, settings))[0]
    else:
        train = screen.data
    return train, replace(
        test, x=screen.filled(with_gaps_at(test.x, changed_cells(test.given, test.x)))
    )


@dataclass(frozen=True)
class ScreenedFold:
    """What `screened_fold` found, without a copy of x for each fold."""

    held_out: Bools
    sample: Sample  # of the training rows
    cells: list[tuple[tuple[Ints, Ints], Floats]]  # the stand-ins in those and in the others

    @classmethod
    def of(cls, data: Data, held_out: Bools, train: Data, test: Data) -> Self:
        cells = []
        for rows, part in ((~held_out, train), (held_out, test)) if data.given is not None else ():
            places = changed_cells(data.x[rows], part.x)
            cells.append((places, cells_at(part.x, *places)))
        return cls(held_out, train.sample, cells)

    def parts(self, data: Data) -> tuple[Data, Data]:
        train, test = data.take(~self.held_out), data.take(self.held_out)
        if not self.cells:
            return train, test
        train = replace(train, x=with_cells_at(train.x, *self.cells[0]), sample=self.sample)
        return train, replace(test, x=with_cells_at(test.x, *self.cells[1]))
