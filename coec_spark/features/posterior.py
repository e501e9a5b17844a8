"""What a key's EVIDENCE and its prior say of its true ratio: a gamma distribution, in SQL."""

from collections.abc import Callable
from dataclasses import dataclass

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve import interval
from coec_spark.curve.model import Prior
from coec_spark.features.evidence import ModelNumber, hints_of, how_often, log_size, size_hints_of
from coec_spark.features.sums import WEIGHT, WEIGHT_SQUARED, decayed

# Decayed counts overstate the noise, so they are scaled up to the effective count; but only so
# far, or a key not shown for months would never return to its prior.
_MAX_SCALE = 4


def effective_scale(half_life: str) -> str:
    weight, squared = decayed(WEIGHT, half_life), decayed(WEIGHT_SQUARED, half_life)
    return f"if({squared} > 0, least({weight} / {squared}, {_MAX_SCALE}e0), 1e0)"


@dataclass(frozen=True)
class Posterior:
    """Of one key, action and half-life. Each step is a column that the next step may use."""

    config: Config
    key: str
    action: str
    half_life: str
    from_model: ModelNumber

    def name(self, part: str) -> str:
        return f"_{part}_{self.action}_{self.half_life}"

    @property
    def steps(self) -> tuple[dict[str, str], dict[str, str]]:
        """The last one has the `name`s of "mean" and "shape"."""
        first, (mean, shape) = self._precision(), self._how_often()
        widening = self.from_model(lambda model: model.confounding)
        if self.action in self.config.order_amounts:
            first |= self._size_prior()
            size, variance = self._how_much()
            mean, widening = f"{mean} * {size}", f"{widening} + (exp({variance}) - 1)"
        shape = interval.widened(shape, widening)
        return first, {self.name("mean"): mean, self.name("shape"): shape}

    @property
    def log_ratio_over_default(self) -> str:
        """How much more often than a key with no evidence, after the first step."""
        return f"ln({self._how_often()[0]}) - {self._prior(lambda prior: prior.weights[0])}"

    def _precision(self) -> dict[str, str]:
        """From the action's unit to counts. A curve in doubt limits what any number can show."""
        occurrence = self.from_model(lambda model: model.occurrence(self.action))
        doubt, expected = self.from_model(lambda model: model.doubt), self._sum(c.expected)
        noise = f"{occurrence} / {effective_scale(self.half_life)} + {doubt} * {expected}"
        return {self.name("precision"): f"1 / ({noise})"}

    def _how_often(self) -> tuple[str, str]:
        hints = hints_of(self.config, self.key, self.action, self.half_life)
        log_mean = self._weighted(lambda prior: prior.weights, hints)
        column, worth = how_often(self.config, self.action, self.from_model)
        strength, precision = self._prior(lambda prior: prior.shape), self.name("precision")
        shape = f"({strength} + {decayed(column, self.half_life)} * {worth} * {precision})"
        rate = f"{strength} / exp({log_mean}) + {self._sum(c.expected)} * {precision}"
        return f"{shape} / ({rate})", shape

    def _size_prior(self) -> dict[str, str]:
        """The log of the key's mean order is normal. `trust` is the weight of its own orders."""
        hints = size_hints_of(self.config, self.key, self.action, self.half_life)
        between = self._prior(lambda prior: prior.size.between)
        variance = f"({between} + {self._prior(lambda p: p.size.unknown)} * (1 - {hints[0]}))"
        own = f"{self._orders} * {variance}"
        return {
            self.name("size"): self._weighted(lambda prior: prior.size.weights, hints),
            self.name("spread"): variance,
            self.name("trust"): f"{own} / ({own} + {self._prior(lambda p: p.size.within)})",
        }

    def _how_much(self) -> tuple[str, str]:
        """The key's mean order over the log's, and the variance of its log."""
        mean_order = self.from_model(lambda model: model.occurrence(self.action))
        own = log_size(self._sum(c.bounded), self._sum(c.orders), mean_order)
        within = self._prior(lambda prior: prior.size.within)
        own = f"({own} + {within} / (2 * greatest({self._orders}, 1e0)))"  # as it was fitted
        size, spread, trust = map(self.name, ("size", "spread", "trust"))
        variance = f"(1 - {trust}) * {spread}"
        return f"exp({trust} * {own} + (1 - {trust}) * {size} + {variance} / 2)", variance

    @property
    def _orders(self) -> str:
        return f"{self._sum(c.orders)} * {effective_scale(self.half_life)}"

    def _sum(self, column: Callable[[str], str]) -> str:
        return decayed(column(self.action), self.half_life)

    def _prior(self, number: Callable[[Prior], float]) -> str:
        names = (self.config, self.key, self.action, self.half_life)
        return self.from_model(lambda model: number(model.prior(*names)))

    def _weighted(self, weights: Callable[[Prior], tuple[float, ...]], hints: list[str]) -> str:
        def weight(index: int) -> str:
            return self._prior(lambda prior: weights(prior)[index])

        terms = (f"{weight(index)} * {hint}" for index, hint in enumerate(["1e0", *hints]))
        return f"({' + '.join(terms)})"
