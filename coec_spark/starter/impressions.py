"""Guesses the columns of a log that has, or has been given, one row for each impression."""

from functools import partial

from coec_spark.facts.field import Field
from coec_spark.starter import names
from coec_spark.starter.sample import NEARLY_ALL, Sample, not_numbers, number

_MAX_CONTEXT_VALUES = 100
_ENOUGH_ROWS = 200  # to tell a placeholder from a busy user


def guess_position(sample: Sample) -> Field | None:
    candidates = sample.fitting(
        "impressions.position", names.POSITION, partial(not_numbers, sample, whole=True)
    )
    # A list's element may say where it stood; otherwise its place in the list does.
    columns = sorted(candidates, key=lambda each: not each.label.startswith("element."))
    if not columns:
        sample.draft.leave_open("impressions", "position", "the position")
        return None
    column = columns[0]
    if (share := sample.share(f"{number(column)} is not null")) < NEARLY_ALL:
        why = f"{1 - share:.0%} of the rows have no position"
        sample.keep(f"{column.sql} is not null", why)
    column = _across_pages(sample, column)
    sample.set("position", column.label, "by its name, and its values are whole numbers")
    return column


def _across_pages(sample: Sample, position: Field) -> Field:
    """Where the position starts again on each page of results."""
    for page in sample.named(names.PAGE_NUMBER):
        at, on = number(position), number(page)
        first, last = sample.measure(f"min({on})", f"max({on})")
        if first not in (0, 1) or not first < last <= 1000 or not_numbers(sample, page, True):
            continue
        is_first = f"{on} = {first:.0f}"
        top, bottom, later, first_rows = sample.measure(
            *(f"{end}(if({is_first}, {at}, null))" for end in ("min", "max")),
            f"min(if({is_first}, null, {at}))",
            f"count(if({is_first}, 1, null))",
        )
        # An id that counts pages from 1 has only one page's rows for its first value.
        if None not in (top, later) and later <= top and first_rows > bottom - top + 1:
            size = f"{bottom - top + 1:.0f}"
            earlier = f"(try_cast({page.sql} as double) - {first:.0f}) * {size}"
            return sample.derive(
                "overall_position",
                f"try_cast({position.sql} as double) + coalesce({earlier}, 0e0)",
                f"{position.label} starts again on each {page.label}, which holds {size} items",
            )
    return position


def guess_page(sample: Sample, position: Field | None) -> Field | None:
    def objection(column: Field) -> str | None:
        if not position:
            return None
        pairs = f"concat({column.as_text}, '/', {position.as_text})"
        rows, slots, pages = sample.measure(
            f"count({pairs})", f"count(distinct {pairs})", f"count(distinct {column.as_text})"
        )
        if slots < 0.9 * rows:
            return "positions repeat within its values"
        return "each of its values has one row" if 1 < pages == rows else None

    if page := sample.first_fitting("impressions.page", names.PAGE, objection):
        sample.set("page", page.label, "by its name, and a position occurs once in each")
    return page


def guess_user(sample: Sample) -> Field | None:
    def objection(column: Field) -> str | None:
        (rows,) = sample.measure("count(*)")
        most = max(sample.commonest(column.as_text, 1).values(), default=0)
        if rows >= _ENOUGH_ROWS and most > rows / 5:
            return f"one value has {most / rows:.0%} of the rows, and would be capped as one user"
        return None

    if user := sample.first_fitting("impressions.user", names.USER, objection):
        sample.set("user", user.label, "by its name; it bounds one user's pull on an item")
    else:
        sample.draft.offer("impressions", "user", "user_id", "bounds one user's pull on an item")
    return user


def guess_ranker_score(sample: Sample) -> None:
    def objection(column: Field) -> str | None:
        is_number = sample.share(f"not isnan({number(column)})", f"{column.sql} is not null")
        return "its values are not numbers" if is_number < 0.5 else None

    if score := sample.first_fitting("impressions.ranker_score", names.RANKER_SCORE, objection):
        sample.set("ranker_score", score.label, "by its name; it must be what the ranker sorted by")
    else:
        sample.draft.offer("impressions", "ranker_score", "score", "what the ranker sorted by")


def guess_count(sample: Sample, most_actions: float) -> None:
    """Of pre-aggregated rows."""

    def objection(column: Field) -> str | None:
        if "views" in column.label.lower() and most_actions <= 1:
            return "no row has more than one action"
        return not_numbers(sample, column, whole=True)

    if count := sample.first_fitting("impressions.count", names.COUNT, objection):
        sample.set("count", count.label, "by its name, each row stands for so many impressions")


def guess_curve(sample: Sample) -> None:
    def too_many(column: Field) -> str | None:
        (values,) = sample.measure(f"count(distinct {column.as_text})")
        return f"it has {values:,} values" if values > _MAX_CONTEXT_VALUES else None

    def not_flags(column: Field) -> str | None:
        is_flag = f"lower({column.as_text}) in ('0', '1', 'true', 'false')"
        fits = sample.share(is_flag, f"{column.sql} is not null") == 1
        return None if fits else "its values are not 0 and 1"

    draft = sample.draft
    if context := list(sample.fitting("curve.context", names.CONTEXT, too_many)):
        labels = [sample.flattened(each, names.snake_case(each.label)).label for each in context]
        draft.set("curve", "context", labels, "by their names, and they have few values")
    else:
        draft.offer("curve", "context", ["device"], "what changes clicks, whatever is shown")
    if flag := sample.first_fitting("curve.randomized", names.RANDOMIZED, not_flags):
        condition = f"lower(cast({flag.sql} as string)) in ('1', '1.0', 'true')"
        draft.set("curve", "randomized", condition, "by its name, rows shown in random order")
    else:
        draft.offer("curve", "randomized", "is_random", "SQL: rows shown in random order")


def guess_actions(sample: Sample) -> float:
    """Those in the impressions' own columns. Returns the most that one row holds."""
    columns: dict[str, Field] = {}
    whole_numbers = partial(not_numbers, sample, whole=True)
    for column in sample.fitting("actions", names.FLAG, whole_numbers, of_item=True):
        columns.setdefault(str(names.action_in(column.label.rpartition(".")[2])), column)
    for time in sample.named(names.ACTION_TIME, of_item=True):
        if (action := str(names.action_in(time.label))) not in columns:
            why = f"{time.label} is empty unless it happened"
            columns[action] = sample.derive(f"is_{action}", f"{time.sql} is not null", why)
    largest = 0.0
    for action, column in sorted(columns.items(), key=lambda each: each[0] != "click"):
        (most,) = sample.measure(f"coalesce(max(nanvl({number(column)}, 0e0)), 0e0)")
        sample.draft.set(f"actions.{action}", "column", column.label, "by its name")
        if most > 1:
            sample.draft.set(f"actions.{action}", "kind", "count", f"one row has {most:,.0f}")
        largest = max(largest, most)
    amounts = sample.fitting("actions", names.AMOUNT, partial(not_numbers, sample), of_item=True)
    if amount := next(amounts, None):
        sample.draft.set("actions.revenue", "column", amount.label, "by its name")
        sample.draft.set("actions.revenue", "kind", "amount")
    return largest


def normalized_query(sample: Sample) -> Field | None:
    if not (query := sample.first_named(names.QUERY)):
        return None
    if query.is_text:
        tidy = f"nullif(lower(trim(regexp_replace({query.sql}, ' +', ' '))), '')"
        spellings, queries = sample.measure(*(f"count(distinct {q})" for q in (query.sql, tidy)))
        if queries < spellings:
            why = f"{spellings:,} spellings are {queries:,} queries, but for case and spaces"
            return sample.derive("query", tidy, why)
    return sample.flattened(query, "query")
