"""The first bank of a scale."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import xarray as xr

from bayesfluid.arguments import one_of
from bayesfluid.arrays import Array
from bayesfluid.bank.bank import ItemBank, use_bank
from bayesfluid.bank.parameters import with_reported
from bayesfluid.bank.scoring import Moments
from bayesfluid.calibration.dimensions import choose_dimensions
from bayesfluid.calibration.directions import allows_directions, fit_directions
from bayesfluid.calibration.effects import with_effects
from bayesfluid.calibration.formulas import Terms, read_formula
from bayesfluid.calibration.from_draws import bank_from_draws, scoring_from_draws, scoring_from_moments
from bayesfluid.calibration.own import OWN, diagnosed, warn_of_unmixed
from bayesfluid.calibration.pool import check_ability, check_pool, drop_silent_models, in_fixed_order
from bayesfluid.calibration.priors import prior_settings
from bayesfluid.calibration.screening import drop_unrelated_models, turn_backward_benchmarks
from bayesfluid.calibration.settings import Settings
from bayesfluid.calibration.validation import WholeFit, cross_validate, executor_for_folds
from bayesfluid.errors import ConvergenceWarning, InputError, some, warn
from bayesfluid.estimate.expected import no_better_than_random
from bayesfluid.irt.blocks import for_users
from bayesfluid.irt.convergence import converge
from bayesfluid.irt.design import Design
from bayesfluid.irt.model import build_graph
from bayesfluid.irt.own import OwnSampler
from bayesfluid.irt.sampling import Sampler
from bayesfluid.irt.start import rough_fit
from bayesfluid.kinds import KINDS
from bayesfluid.parallel import one_blas_thread
from bayesfluid.responses import read_responses
from bayesfluid.responses.ranges import ScoreRange
from bayesfluid.responses.read import Source

FITTED_KINDS = [kind for kind in KINDS if kind != "imported"]


def _design(
    responses: xr.Dataset, kind: str, priors: Mapping[str, Any] | None, terms: Sequence[Terms | None]
) -> Design:
    item_terms, model_terms = (None if own is None else own.columns for own in terms)
    kind = one_of("kind", kind, FITTED_KINDS)
    design = Design(responses, 1, kind, priors or {}, item_terms=item_terms, model_terms=model_terms)
    check_pool(design)
    return design


def _read_formulas(
    responses: xr.Dataset, item_formula: str | None, model_formula: str | None
) -> tuple[Terms | None, Terms | None]:
    return read_formula(item_formula, responses, "item"), read_formula(model_formula, responses, "model")


@one_blas_thread()
def build_model(
    responses: Source,
    *,
    dimensions: int | str = 1,
    kind: str = "2pl",
    priors: Mapping[str, Any] | None = None,
    item_formula: str | None = None,
    model_formula: str | None = None,
) -> Any:
    """The plain `pymc.Model` that `calibrate` samples. The answers are its observed variable `correct`.

    Examples
    --------
    >>> with bf.build_model(responses, priors={"intercept_sd": pm.HalfNormal.dist(3)}):
    ...     prior = pm.sample_prior_predictive(100)
    """
    data = turn_backward_benchmarks(drop_unrelated_models(drop_silent_models(read_responses(responses))))
    design = _design(data, kind, priors, _read_formulas(data, item_formula, model_formula))
    design = choose_dimensions(design, dimensions)
    return build_graph(for_users(design), rough_fit(design))


def _groups(
    fit: WholeFit, with_directions: bool, items: Moments, left_out: Array | None = None
) -> dict[str, xr.Dataset | None]:
    """What a test needs of the bank, or of one of its folds."""
    responses = fit.design.responses
    scoring = scoring_from_moments(fit.design, fit.positions, items, left_out)
    return {
        "scoring": scoring,
        "directions": fit_directions(responses, scoring, left_out, fit.design.item_terms)
        if with_directions
        else None,
    }


def _derive(design: Design, posterior: xr.Dataset) -> xr.Dataset:
    """Add ability and discrimination. In one dimension they are `latent` and `slope`, and need no second check."""
    if design.n_dimensions == 1:
        return posterior
    return with_reported(posterior, scoring_from_draws(design, posterior))


def _sample_and_validate(
    responses: xr.Dataset,
    sampler: Sampler,
    derive: Callable[[Design, xr.Dataset], xr.Dataset],
    settings: Settings,
    with_directions: bool,
    recorded: Mapping[str, Any],
) -> ItemBank:
    """The bank, in the order of `responses`. `derive` gives what is diagnosed, and `recorded` joins its settings."""
    design = sampler.design
    nuts = settings.nuts_for(design, not isinstance(sampler, OwnSampler))
    fit = converge(sampler, nuts, settings.persist, partial(derive, design))
    if settings.folds:  # Workers load their modules while the directions are fitted.
        settings = replace(settings, executor=executor_for_folds(design.responses, settings))
    whole = WholeFit.of(design, fit.posterior)
    groups = _groups(whole, with_directions, whole.items)
    groups["prior"] = sampler.draw_prior(fit.posterior, nuts.seed)
    summarise = partial(_groups, whole, with_directions)
    validation = cross_validate(whole, summarise, design.responses, design.benchmark_names.tolist(), settings)
    fit = fit._replace(convergence=fit.convergence | validation.convergence)
    used = {
        "seed": int(settings.seed),
        "folds": int(settings.folds),
        "tune": int(nuts.tune),
        "engine": sampler.engine_name,
        **recorded,
    }
    return bank_from_draws(responses, fit, groups | {"validation": validation.group}, used)


def _fit_own_model(
    responses: xr.Dataset, builder: Callable[[xr.Dataset], Any], settings: Settings
) -> ItemBank:
    """The builder gets the models and items in the user's order, which its own arrays may follow."""
    responses = drop_silent_models(responses)
    check_pool(Design(responses, 1))
    bank = _sample_and_validate(
        responses, OwnSampler(builder, responses, settings.device), diagnosed, settings, False, OWN
    )
    warn_of_unmixed(bank)
    return bank


def fit_bank(
    responses: xr.Dataset,
    dimensions: int | str,
    kind: str,
    priors: Mapping[str, Any] | None,
    settings: Settings,
    item_formula: str | None = None,
    model_formula: str | None = None,
) -> ItemBank:
    """Sample, diagnose and cross-validate."""
    responses = turn_backward_benchmarks(drop_unrelated_models(drop_silent_models(responses)))
    ordered = in_fixed_order(responses)
    terms = _read_formulas(ordered, item_formula, model_formula)
    design = _design(ordered, kind, priors, terms)
    design = choose_dimensions(design, dimensions, settings.executor, settings.progressbar)
    # Whoever asks for dimensions, priors or one slope wants that model's accuracy too.
    with_directions = dimensions == 1 and not design.priors and not design.rasch and allows_directions(design)
    recorded = prior_settings(design.priors)
    bank = _sample_and_validate(
        responses, Sampler(design, settings.device), _derive, settings, with_directions, recorded
    )
    return with_effects(bank, *terms)


def review(bank: ItemBank) -> ItemBank:
    """Warn of all that a new bank's maker should know, and return it."""
    use_bank(bank)
    fold_problems = bank.convergence.get("folds", {}).get("problems")
    if fold_problems:
        warn(
            f"The folds that calibrate this bank's intervals did not converge: {'; '.join(fold_problems)}. "
            "Its widening is less sure. Try fewer dimensions.",
            ConvergenceWarning,
        )
    if "validation" in bank.groups:
        for sentence in no_better_than_random(bank):
            warn(sentence)
    return bank


@one_blas_thread()
def calibrate(
    responses: Source,
    *,
    dimensions: int | str = 1,
    kind: str = "2pl",
    priors: Mapping[str, Any] | None = None,
    item_formula: str | None = None,
    model_formula: str | None = None,
    score_range: ScoreRange | None = None,
    model: Callable[[xr.Dataset], Any] | None = None,
    folds: int = 4,
    seed: int = 0,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 2,
    target_accept: float = 0.8,
    device: str = "auto",
    executor: Executor | None = None,
    progressbar: bool = True,
) -> ItemBank:
    """Fit a bank with NUTS, check its convergence, and calibrate its intervals by cross-validation.

    Parameters
    ----------
    responses : anything that `read_responses` takes
    dimensions : int or "auto"
        The latent dimensions that NUTS fits, at most one for five models. "auto" chooses by held-out prediction.
        Several benchmarks get at least one each, as far as the pool allows. With the default, an item loads on its
        own benchmark's alone, and the bank also gets further directions from a variational fit, which serve
        accuracy alone.
    kind : {"2pl", "rasch", "3pl"}
        "3pl" gives each item a guessing floor. Any kind takes repeated trials, and the first two take graded scores.
    priors : dict, optional
        A number or an unnamed distribution, such as ``pm.Normal.dist(0, 1)``, for any of `slope_mean`,
        `slope_sd`, `intercept_mean`, `intercept_sd` and `intercept_trend`. See docs/model.md.
    item_formula, model_formula : str, optional
        Covariates of the items' difficulty and discrimination, and of the models' ability, such as "subject" and
        "np.log(parameters)". They name columns of the `items` and `models` tables of `read_responses`. See `effects`.
    model : function, optional
        Takes the responses and returns a `pymc.Model` of your own, which names `slope`, `intercept` and
        `latent`. It replaces all the settings above. See docs/workbench.md.
    score_range : (low, high), or a dict of those by benchmark, optional
        The scores are graded, in this range. The bank remembers it. See docs/scores.md.
    folds : int
        Folds of model families. With 0, the bank's intervals are raw.
    seed, draws, tune, chains, target_accept
        As in PyMC. Unless `draws` is given, a fit that falls short is given more.
    device : {"auto", "cpu", "gpu"}
        Where NUTS runs. "auto" takes a GPU for three million answers or more, if the `gpu` extra sees one.
    executor : concurrent.futures.Executor, optional
        Where to run the folds.
    progressbar : bool
        Whether to show progress, in a terminal or a notebook.

    Returns
    -------
    ItemBank

    Examples
    --------
    >>> bank = bf.calibrate("pool.csv", folds=2)
    >>> bank.save("bank.nc")
    """
    settings = Settings(
        folds=folds,
        seed=seed,
        draws=draws,
        tune=tune,
        chains=chains,
        target_accept=target_accept,
        device=device,
        executor=executor,
        progressbar=progressbar,
    )
    data = read_responses(responses, score_range=score_range)
    if model is None:
        bank = fit_bank(data, dimensions, kind, priors, settings, item_formula, model_formula)
    else:
        changed = {"dimensions": dimensions != 1, "kind": kind != "2pl", "priors": bool(priors)}
        changed |= {"item_formula": item_formula is not None, "model_formula": model_formula is not None}
        given = [name for name, is_changed in changed.items() if is_changed]
        if given:
            raise InputError(f"With model=, your builder says what the model is, so leave out {some(given)}.")
        bank = _fit_own_model(data, model, settings)
    check_ability(bank, bank.responses)
    return review(bank)
