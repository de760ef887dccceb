"""`ItemBank`, and how a function finds the bank that it was given."""

import json
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import xarray as xr

from bayesfluid.bank.bands import bands_to_group, sum_bands
from bayesfluid.bank.curves import Curves
from bayesfluid.bank.model_prior import with_model_prior
from bayesfluid.bank.shipped import earlier_paths, shipped_paths, shipped_protocol
from bayesfluid.bank.store import read_groups, write_groups
from bayesfluid.bank.tree import MOST_CELLS, arviz_tree
from bayesfluid.bank.views import ability_view, accuracy_view
from bayesfluid.errors import ConvergenceWarning, InputError, some, warn
from bayesfluid.files import PathLike, expanded

COMPACT = ("scoring", "directions", "validation", "bands", "covariates")
GROUPS = (*COMPACT, "posterior", "sample_stats", "observed_data", "prior", "log_prior")


class ItemBank:
    """Calibrated items on one scale. Make one with `calibrate` or `load_bank`.

    Attributes
    ----------
    scoring : xarray.Dataset
        All that a test needs. docs/formats.md lists its variables.

    Examples
    --------
    >>> bank = bf.load_bank("arc_challenge")
    >>> bank.save("copy.nc", compact=True)
    """

    from_trace: ClassVar[Callable[..., "ItemBank"]]  # `calibration/constructors.py` defines it.

    def __init__(self, groups: Mapping[str, xr.Dataset | None]) -> None:
        self.groups = {name: group for name, group in groups.items() if group is not None}
        self.scoring = self.groups["scoring"]
        if "observed_data" in self.groups:
            self.groups.pop("bands", None)  # They only sum up the answers, and could fall behind them.

    def __repr__(self) -> str:
        sizes = self.scoring.sizes
        return (
            f"<ItemBank {self.bank_id}: {sizes['item']:,} items of {some(self.benchmarks)}, "
            f"{sizes['dimension']} dimension(s), {sizes['model']:,} models>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the groups to another process, and none of the caches."""
        return type(self), (self.groups,)

    @property
    def bank_id(self) -> str:
        """Names these item parameters. Any change to them gives another."""
        return str(self.scoring.attrs["bank_id"])

    @property
    def scale_id(self) -> str:
        """Shared by all banks whose abilities can be compared."""
        return str(self.scoring.attrs["scale_id"])

    @property
    def items(self) -> list[str]:
        return self.scoring["item"].to_numpy().tolist()

    @property
    def benchmarks(self) -> list[str]:
        return self.scoring["scale"].to_numpy().tolist()

    @property
    def dimensions(self) -> int:
        """The number of latent dimensions, counting those that belong to one benchmark."""
        return self.scoring.sizes["dimension"]

    @property
    def convergence(self) -> dict[str, Any]:
        """The worst R-hat and ESS, the divergences, and `problems` in words. Empty for imported parameters."""
        return json.loads(self.scoring.attrs["convergence"])

    @property
    def ancestry(self) -> list[dict[str, Any]]:
        """The steps from the scale's first bank to this one, oldest first."""
        return json.loads(self.scoring.attrs["ancestry"])

    @property
    def single_run(self) -> bool:
        """Whether all its draws come from one run of the sampler. Linking adds draws from others."""
        return "link_error" not in self.scoring

    @property
    def trace(self) -> xr.DataTree:
        """The bank as ArviZ takes it: `to_arviz` with its defaults."""
        return self.to_arviz()

    def to_arviz(self, by: str = "answer", *, max_cells: int = MOST_CELLS, seed: int = 0) -> xr.DataTree:
        """The draws and the answers, with all that ArviZ needs for LOO, predictive checks and prior sensitivity.

        The log likelihood and the predictive draws are computed when they are first read. A bank that grew by
        linking has no `sample_stats` here, since no one run's would describe its draws.

        Parameters
        ----------
        by : {"answer", "item", "model"}
            What counts as one observation. Use "answer" for LOO. The others give an item's or a model's accuracy,
            and count every answer, as sensitivity to the likelihood needs.
        max_cells : int
            By answer, a larger table gives a random sample of this size. It is the same for banks of the same answers.
            ArviZ understates sensitivity to the likelihood on such a sample, so analyse that by model.
        seed : int
            For that sample, and for the predictive draws.

        Examples
        --------
        >>> bank.to_arviz("item")["log_likelihood"]["accuracy"].dims
        ('chain', 'draw', 'item')
        """
        self.group("posterior")
        left_out = COMPACT if self.single_run else (*COMPACT, "sample_stats")
        groups = {name: group for name, group in self.groups.items() if name not in left_out}
        return arviz_tree(groups, self.curves.kind, by, max_cells, seed)

    def given(self, /, **covariates: float | str) -> "ItemBank":
        """A compact bank for testing one model, whose prior is what the `model_formula` expects of it.

        Its intervals are widened by cross-validation that tested models under the pool's prior.

        Parameters
        ----------
        **covariates
            The model's value of each column that the formula uses, as in ``bank.given(parameters=7)``.
        """
        return ItemBank(with_model_prior(self.groups, covariates))

    @property
    def responses(self) -> xr.Dataset:
        """The answers that the bank was fitted to, as `read_responses` gives them."""
        known = {name: c.variable for name, c in self.scoring.coords.items() if name != "scale"}
        return self.group("observed_data").assign_coords(known).assign_attrs(protocol=self.scoring.protocol)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.scoring)

    @cached_property
    def ability_curves(self) -> Curves:
        """The view from which a test estimates ability."""
        return (
            Curves(ability_view(self.scoring))
            if self.scoring.attrs.get("ability") == "marginal"
            else self.curves
        )

    @cached_property
    def accuracy_curves(self) -> Curves:
        """The view from which a test predicts answers."""
        if "directions" not in self.groups:
            return self.curves
        return Curves(accuracy_view(self.scoring, self.groups["directions"]))

    @cached_property
    def point_curves(self) -> Curves:
        """The items at their posterior means and in float64, as Fluid Benchmarking takes them."""
        return Curves(self.scoring.assign(covariance=xr.zeros_like(self.scoring["covariance"])), "f8")

    def group(self, name: str) -> xr.Dataset:
        """One of the bank's groups, or an error that says why it is missing."""
        if name not in self.groups:
            why = "it was not cross-validated" if name == "validation" else "it is compact, or was imported"
            raise InputError(f"This needs the bank's '{name}' group, which it lacks: {why}.")
        return self.groups[name]

    def save(self, path: PathLike, *, compact: bool = False) -> None:
        """Write one netCDF file, whole or not at all.

        `compact` leaves out the draws, and keeps of the answers only the sums that an audit needs.
        """
        groups = {name: group for name, group in self.groups.items() if name in COMPACT or not compact}
        if "observed_data" in self.groups:
            curves = self.curves
            answers = (self.responses[name].to_numpy() for name in ("family", "correct", "trials"))
            bands = sum_bands(curves, curves.pool, *answers)
            groups["bands"] = bands_to_group(bands, curves)
        write_groups(groups, path)


type BankLike = ItemBank | PathLike


def load_bank(path: PathLike, *, compact: bool = False) -> ItemBank:
    """Read a bank from a file, or a shipped bank by its name.

    Parameters
    ----------
    path : path or str
    compact : bool, default False
        Skip the draws and the answers, which testing a model does not need.

    Examples
    --------
    >>> bf.load_bank("arc_challenge").benchmarks
    ['arc_challenge']
    """
    names = COMPACT if compact else GROUPS
    file = expanded(path)
    if os.path.isfile(file):  # noqa: PTH113  Unlike Path.is_file, it never raises.
        return ItemBank(read_groups(file, names, path))
    name = str(path)
    shipped = shipped_paths() | earlier_paths()
    if name.lower() == "none":
        raise InputError(
            "This needs a bank. Only gate, compare, leaderboard, pass-at-k and run --baseline work with none."
        )
    if name not in shipped:
        offered = shipped if "@" in name else shipped_paths()
        raise InputError(
            f"There is no bank file {path}. The shipped banks are {some(offered, len(offered))}."
        )
    groups = read_groups(shipped[name], names, path)
    return ItemBank(groups | {"scoring": groups["scoring"].assign_attrs(protocol=shipped_protocol(name))})


def find_bank_for_resume(bank: ItemBank, bank_id: object) -> ItemBank:
    """Return the bank on which to go on with a test that was begun on `bank_id`.

    That is `bank`, unless it is a shipped bank that has since taken the place of that one.
    """
    name = bank.benchmarks[0]
    earlier = f"{name}@{bank_id}"
    if earlier in earlier_paths() and bank.bank_id == load_bank(name).bank_id:
        return load_bank(earlier)
    return bank


def convergence_advice(bank: ItemBank) -> str:
    """What to do if the bank's sampler did not converge. A bank of a user's trace records no engine."""
    settings = json.loads(bank.scoring.attrs["settings"])
    if settings.get("model") != "own":
        otherwise = ", or with fewer dimensions" if bank.dimensions > 1 else ""
        return f"Calibrate again with more draws and tuning steps{otherwise}."
    if "engine" in settings:
        return "Calibrate again with more draws and tuning steps, or simplify your model."
    return "Run pm.sample again with more draws and tuning steps, and give its trace to from_trace."


def use_bank(bank: BankLike, *, compact: bool = False) -> ItemBank:
    """The bank that a public function was given, with a warning if its sampler did not converge.

    A function that needs neither draws nor answers says `compact`, so that they are not read from a file.
    """
    if isinstance(bank, str | os.PathLike):
        bank = load_bank(bank, compact=compact)
    if not isinstance(bank, ItemBank):
        raise InputError(f"Expected a bank or its path, not a value of type {type(bank).__name__}.")
    if problems := bank.convergence.get("problems"):
        warn(
            f"The sampler that made this bank did not converge: {'; '.join(problems)}. {convergence_advice(bank)}",
            ConvergenceWarning,
        )
    return bank
