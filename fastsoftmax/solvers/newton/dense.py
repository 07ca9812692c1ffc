"""Plain Newton's method for small problems. Each step near the end also proves a lower bound."""

import numpy as np

from .dense_system import DenseSystem
from .dual import dual_point, scores_of
from .objective import Objective, Point, Step
from .parametrisations.by_class import ColumnsByClass
from .proof import Evidence, Proof, duality_gap, gradient_slack
from .secants import CUT, Secants

_FINEST_TARGET = 1e-12  # of the value


class DenseNewton:
    """Both the method and the prover."""

    def __init__(self, space: ColumnsByClass) -> None:
        self.space, self.target, self.trusts_dropping = space, 0.0, True
        self.system: DenseSystem | None = None
        self.evidence: Evidence | None = None
        self.secants: Secants | None = None

    def _system(self, objective: Objective) -> DenseSystem:
        space, penalty = self.space, objective.penalty
        if self.system is None or self.system.penalty is not penalty:
            self.secants = None
            self.system = DenseSystem(
                space.columns, space.shares, space.class_totals, penalty, space.n_threads
            )
        return self.system

    def step(self, objective: Objective, point: Point, reduction: float) -> Step:
        system, p = self._system(objective), point.evaluation.importance
        step = self.secants and self._primal_dual_step(self.secants, system, point)
        if step and not self._is_near(step, point):
            return step
        solution = system.solve(p, point.coef, point.gradient)
        plain = Step(solution[0], solution[1], True)
        step = step or plain
        if not self._is_near(plain, point):
            return step
        slack = gradient_slack(objective, point, slice(None))
        may_drop = plain.decrease <= self.target
        dual = dual_point(system, p, point.coef, point.gradient, solution, may_drop, slack)
        if dual is None:
            return step
        self.evidence = Evidence(system, p, dual.dropped)
        gap = duality_gap(objective, point, dual.gradient, dual.divergence, slack, self.target)
        if dual.hidden_step and gap > self.target and self.trusts_dropping:
            step = dual.hidden_step
        step.lower_bound = point.value - gap
        return step

    def _is_near(self, step: Step, point: Point) -> bool:
        """The bound's distance from the optimum falls as the decrease to the power 3/2."""
        share = step.decrease / (point.value or 1)
        return step.decrease * abs(share) ** 0.5 <= self.target or step.decrease <= self.target

    def _primal_dual_step(self, secants: Secants, system: DenseSystem, point: Point) -> Step:
        scores = scores_of(system, point.coef)
        if (offset := self.space.offset) is not None:
            scores[-len(offset) :] += offset
        weights = secants.at(scores)
        # The Hessian is quadratic in the probabilities, and should be linear in their sum.
        weights = weights / np.sqrt(weights.sum(axis=0))
        direction, decrease, _ = system.solve(weights, point.coef, point.gradient)
        secants.follow(scores_of(system, direction))
        return Step(direction, decrease, True)

    def update(self, before: Point, step: Step, length: float, after: Point) -> None:
        self.trusts_dropping = step.is_exact or length >= CUT
        if length < CUT and step.is_exact and self.secants is None:
            self.secants = Secants(after.evaluation.loss)

    def attempt(self, point: Point, last: Step | None, target: float, is_final: bool) -> Proof:
        self.target = max(target, _FINEST_TARGET * point.value)
        return Proof()
