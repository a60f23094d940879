"""``couplingopt couple``: class probabilities from a file of predictions."""

import os
import warnings
from argparse import Namespace
from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr

from .._base.alignment import match_rows
from .._base.arguments import check_choice
from .._base.messages import option
from .._base.status import Status
from .._codes.code import FIXED_KINDS, Code
from .._coupling.comparisons import solve_comparisons
from .._coupling.couple import CouplingProblem
from .._coupling.labelled import read_scores
from .._coupling.long_table import read_comparisons
from .._coupling.plain_problem import SolveOptions
from .._engine.choices import RULES
from .._engine.divergence import NAMED_ALPHAS, AlphaDivergence
from .._io.cells import Row
from .._io.codes import code_of_columns, lacks_names, load_code
from .._io.formats import open_table
from .._io.messages import counted, listing, log, quote, second_file
from .._io.predictions import (
    is_libsvm_header,
    is_long,
    names_comparisons,
    names_pairs,
    read_long,
    read_wide,
)
from .._io.source import FileOptions, source_name
from .._io.table import Table
from ..exceptions import ConvergenceWarning
from .arguments import keywords
from .output import check_files, is_netcdf, row_blocks, write_result

# Rows are solved in blocks, to report progress; no answer depends on its block.
_MOST_BLOCKS = 50
_BLOCK_CELLS = 200_000
_VERIFIED_AT_ONCE = 50

_Problems = Callable[[slice | np.ndarray], CouplingProblem]


def run(arguments: Namespace) -> int:
    """Couple a file. The status is 1 if a row did not converge or was not verified."""
    check_files(arguments)
    warnings.simplefilter("ignore", ConvergenceWarning)  # `_report` says it in full
    rule = _rule(arguments)
    given = _code_from_file(arguments)
    options = FileOptions(**keywords(FileOptions, arguments))
    with open_table(arguments.file, options, _is_header) as table:
        if is_libsvm_header(table.names) and (arguments.logits or not arguments.code):
            raise ValueError(
                "LIBSVM writes such a file, of class probabilities that are coupled "
                "already. Pass only --code ovr to read them as they are."
            )
        if long := _is_long(table, arguments):
            rows, by = read_long(table, **keywords(read_long, arguments))
        else:
            predictions = read_wide(
                table,
                index=arguments.index,
                drop=arguments.drop,
                percent=arguments.percent,
                expected=() if given is None else given.names,
                probabilities=not arguments.logits,
                may_be_square=arguments.code not in ("ovr", "exhaustive"),
                average=arguments.average,
            )
    if long:
        return _couple_long(rows, by, rule, arguments)
    return _couple_wide(predictions, given, rule, arguments)


def _is_header(row: Row) -> bool:
    return names_pairs(row) or names_comparisons(row)


def _is_long(table: Table, arguments: Namespace) -> bool:
    """Say whether the flags, or else the columns, show a row for each comparison."""
    named = arguments.side_a or arguments.side_b or arguments.probability
    if not (named or arguments.by or (arguments.code is None and is_long(table))):
        if arguments.position_bias is not False:
            raise ValueError(
                "--position-bias needs a row for each comparison, to know which label "
                "came first. Name its columns with --side-a, --side-b and "
                "--probability."
            )
        return False
    for flag in ("code", "code_rows", "labels", "index", "average"):
        if getattr(arguments, flag):
            raise ValueError(
                f"{option(flag)} does not go with a row for each comparison."
            )
    if arguments.verify:
        raise ValueError(
            "--verify needs a column for each classifier. To check a long table, "
            "compare the result with that of --solver cvxpy."
        )
    return True


def _couple_long(
    rows: pd.DataFrame,
    by: dict[str, str],
    rule: str | AlphaDivergence,
    arguments: Namespace,
) -> int:
    weight = "weight" if "weight" in rows else None
    table = read_comparisons(
        rows, "a", "b", "probability", list(by), weight, arguments.logits
    )
    options = SolveOptions(
        arguments.solver, arguments.tol, arguments.max_iter, arguments.jobs
    )
    padded = is_netcdf(arguments.output)
    result = solve_comparisons(table, rule, arguments.position_bias, options, padded)
    titles = {name: title for name, title in by.items() if name in result.coords}
    if not set(titles.values()) & {*result.variables, *result.dims}:
        result = result.rename(titles)
    converged = _report(result, "sample", f"from {counted(len(rows), 'comparison')}")
    shown = ["label", "probability", "log_probability"]
    if arguments.position_bias is not False:
        shown.append("position_bias")
        log.info(
            f"The position bias is {result['position_bias'].item():.6g}, in log-odds "
            "for the first label."
        )

    parts = []
    if not padded:  # a row for each label of each query, best first
        query = np.repeat(np.arange(len(table.sizes)), table.sizes)
        parts = [
            rows[list(by)].drop_duplicates().rename(columns=by).iloc[query],
            result[shown].reset_coords(drop=True).to_pandas(),
            _diagnostics(result, arguments).iloc[query],
        ]
    write_result(arguments.output, parts, result)
    return 0 if converged else 1


def _couple_wide(
    predictions: xr.DataArray,
    given: Code | None,
    rule: str | AlphaDivergence,
    arguments: Namespace,
) -> int:
    try:
        code = given or code_of_columns(predictions, arguments.code, arguments.labels)
        _, _, match = read_scores(predictions, code)
    except ValueError as error:
        raise ValueError(f"{source_name(arguments.file)}: {error}") from None
    if not match.by_name or "classifier" not in predictions.coords:
        say_how = log.info if lacks_names(predictions) else log.warning
        say_how(f"The columns are taken, in order, to be {listing(code.names, 6)}.")

    weights = _weights(arguments.weights, predictions, code)

    def problem(rows: slice | np.ndarray) -> CouplingProblem:
        own = weights if weights is None or weights.ndim == 1 else weights[rows]
        return CouplingProblem(
            predictions[rows], code, rule=rule, weights=own, logits=arguments.logits
        )

    result = _solve(problem, predictions.shape, arguments)
    trusted = _report(result, "row", f"into {result.sizes['label']} labels")
    if arguments.verify:
        trusted = _verify(problem, result, arguments) and trusted

    parts = [result["probability"].to_pandas(), _diagnostics(result, arguments)]
    if "sample" in predictions.coords:
        names = predictions["sample"]
        parts.insert(0, pd.DataFrame({names.attrs["long_name"]: names.values}))
    write_result(arguments.output, parts, result)
    return 0 if trusted else 1


def _rule(arguments: Namespace) -> str | AlphaDivergence:
    if arguments.alpha is not None and arguments.rule is not None:
        raise ValueError("--alpha and --rule each choose the rule. Give one of them.")
    name = arguments.rule or "kl"
    check_choice("rule", name, tuple(RULES))
    adjusted = arguments.pseudocount or arguments.mass_weighted
    if arguments.alpha is None and not adjusted:
        return name
    alphas = {rule: alpha for alpha, rule in NAMED_ALPHAS.items()}
    if name not in alphas:
        raise ValueError(
            f"--pseudocount and --mass-weighted go with {', '.join(alphas)} or "
            f"--alpha, not with {name}."
        )
    alpha = alphas[name] if arguments.alpha is None else arguments.alpha
    return AlphaDivergence(alpha, arguments.pseudocount, arguments.mass_weighted)


def _code_from_file(arguments: Namespace) -> Code | None:
    if arguments.code is None or arguments.code in FIXED_KINDS:
        if arguments.code_rows is not None:
            raise ValueError("--code-rows describes a file, so name one with --code.")
        return None
    if not os.path.exists(os.path.expanduser(arguments.code)):
        raise ValueError(
            f"--code must be ovo, ovr, exhaustive or a file, and there is no file "
            f"{quote(arguments.code)}."
        )
    with second_file(arguments.code):
        return load_code(arguments.code, arguments.code_rows, arguments.labels)


def _weights(
    path: str | None, predictions: xr.DataArray, code: Code
) -> xr.DataArray | None:
    if path is None:
        return None
    with second_file(path), open_table(path, FileOptions(), names_pairs) as table:
        weights = read_wide(table, expected=code.names, may_be_square=False)
        if len(weights) not in (1, len(predictions)):
            raise ValueError(
                f"there are {len(weights):,} rows of weights for "
                f"{counted(len(predictions), 'sample')}. Give one row, or one for each."
            )
        own, given = (a.indexes.get("classifier") for a in (weights, predictions))
        # The reader may have moved the columns into the code's order.
        order = np.argsort(predictions.encoding.get("columns", []))
        named = own is not None and (
            own.equals(given) or read_scores(weights, code)[2].by_name
        )
        by_position = not named and len(order) == weights.shape[1]
        if by_position and not np.array_equal(weights[:, order], weights):
            raise ValueError(
                "the predictions' columns are not in the code's order, so unnamed "
                "weights could follow either. Name them, in a header."
            )
        if len(weights) == 1:
            return weights.isel(sample=0, drop=True)
        # Matched here, as a block of samples may have its weights in any other block.
        own, given = (a.indexes.get("sample") for a in (weights, predictions))
        if own is None or given is None:
            return weights
        rows = match_rows(own, given, "the weights", "the predictions")
        return weights if rows is None else weights[rows]


def _solve(
    problem: _Problems, shape: tuple[int, ...], arguments: Namespace
) -> xr.Dataset:
    n_rows, n_columns = shape
    step = max(-(-n_rows // _MOST_BLOCKS), _BLOCK_CELLS // n_columns, 1)
    options = (arguments.solver, arguments.tol, arguments.max_iter)
    blocks = []
    for rows in row_blocks("Coupling", n_rows, step):
        with warnings.catch_warnings(record=True) as caught:
            blocks.append(problem(rows).solve(*options, n_jobs=arguments.jobs))
        # A warning counts samples within its block.
        within = f"From data row {rows.start + 1:,} on: " * (step < n_rows)
        for warning in caught:
            log.warning(f"{within}{warning.message}")
    return _joined(blocks)


def _joined(blocks: list[xr.Dataset]) -> xr.Dataset:
    return xr.concat(
        blocks, "sample", data_vars="minimal", coords="minimal", compat="override"
    )


def _report(result: xr.Dataset, unit: str, detail: str) -> bool:
    """Tally the statuses, and return whether no sample ran out of iterations."""
    status = result["status"].values
    counts = {kind: int((status == kind).sum()) for kind in Status}
    tally = ", ".join(f"{n:,} {kind.name}" for kind, n in counts.items() if n)
    log.info(
        f"Coupled {counted(len(status), unit)} {detail} "
        f"by the rule {result['rule'].item()}{': ' * bool(tally)}{tally}."
    )
    trouble = {
        Status.UNIDENTIFIED: "left empty, as too few classifiers answered",
        Status.MAX_ITER: "short of the tolerance; raise --max-iter or --tol",
    }
    for kind, cause in trouble.items():
        if counts[kind]:
            first = _sample_name(result, int((status == kind).argmax()))
            log.warning(f"{counted(counts[kind], unit)}, such as {first}: {cause}.")
    return not counts[Status.MAX_ITER]


def _sample_name(result: xr.Dataset, row: int) -> str:
    if "sample" in result.coords:
        return f"sample {quote(result['sample'].values[row])}"
    return f"data row {row + 1}"


def _verify(problem: _Problems, result: xr.Dataset, arguments: Namespace) -> bool:
    """Check evenly spread rows with an independent solver, and say how that went."""
    answered = np.flatnonzero(result["status"].values != Status.UNIDENTIFIED)
    if not len(answered):
        log.warning("Nothing was verified, because no row has probabilities.")
        return False
    n_checked = min(arguments.verify_rows, len(answered))
    rows = answered[np.linspace(0, len(answered) - 1, n_checked).round().astype(int)]
    checks = []
    for part in row_blocks("Verifying", n_checked, _VERIFIED_AT_ONCE):
        checks.append(problem(rows[part]).verify(result.isel(sample=rows[part])))
    check = _joined(checks)
    verified = check["verified"].values
    verdict = (
        f"Verified {verified.sum():,} of {counted(n_checked, 'row')} by an independent "
        f"solver; the largest difference is {check['difference'].max().item():.1e}."
    )
    if n_checked < len(answered):
        verdict += f" --verify-rows {len(answered)} would check every row."
    if verified.all():
        log.info(verdict)
    else:
        first = _sample_name(result, rows[verified.argmin()])
        solved = check["reference_converged"].values[verified.argmin()]
        cause = "disagrees" if solved else "did not reach its own tolerance"
        log.warning(f"{verdict} NOT verified is {first}, where that solver {cause}.")
    return bool(verified.all())


def _diagnostics(result: xr.Dataset, arguments: Namespace) -> pd.DataFrame:
    names = ("loss", "gap", "n_iter", "status") if arguments.diagnostics else ()
    table = pd.DataFrame(
        {name: result[name].values for name in names}, range(result.sizes["sample"])
    )
    return table.replace({"status": {kind.value: kind.name for kind in Status}})
