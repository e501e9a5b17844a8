"""What logs call things: patterns for a whole name in snake case, the likeliest first."""

import re

POSITION = ("position", "pos|rank|slot|ordinal", ".*_(position|pos|rank|slot)")
PAGE_NUMBER = ("(results?_)?page(_?(number|num|no|nr|index|idx))?",)
TIME = (
    "timestamp|ts",
    "(event|date|impression|request)_?time(stamp)?|time|derived_tstamp",
    ".*_(ts|at|timestamp)",
    ".*_tstamp|.*event_time",
    "(event_)?date|day|dt",
)
ARRIVAL = (
    "(received|ingested|arrived|loaded|collected|inserted)(_?(at|ts|time|timestamp))",
    "(receive|ingest|ingestion|arrival|load|insert)_?(at|ts|time|timestamp)",
    "(collector|load|etl)_tstamp|server_(upload|received)_time",
)
# Of something else than the row: an item, a user, a stay or an action.
OTHER_TIME = r".*(birth|publish|releas|expir|check_?(in|out)|sign_?up|regist|click|purchas).*"
_THING = "product|prop|doc|document|listing|ad|article|news|object|hotel|video|content|offer"
ITEM = ("item(_?id)?", f"({_THING})(_?id)?|sku|asin|url")
QUERY = (
    "query|q",
    "(user|search)_?(query|term|text)|keywords?|query_(text|string)",
    ".*destination_id",
)
PAGE = ("(request|page_?view|search|srch|serp|page|impression|ranking|query)_?id", "page")
SESSION = ("session(_?id)?",)
USER = ("(user|visitor|customer|account)_?id|user|user_pseudo_id",)
RANKER_SCORE = ("(ranker|ranking|rank|model|ltr|sort|final|search|relevance)_?score", "_?score")
RANDOMIZED = ("(is_)?random(ized|ised|_bool)?",)
CONTEXT = ("device(_type|_category)?|page_?type|platform|layout|surface|tile_size|widget",)
GROUP = ("category(_?id)?", "brand(_?id)?")
AMOUNT = ("revenue.*|gross_.*|gmv|sales|order_value",)
PRICE = (*AMOUNT, "amount|total|value|price")
COUNT = ("(num_|n_)?(impressions|shown)|impression_count", "views")
SHOWN_LIST = (
    "results?|impressions|items|products|candidates|hits|slate|recommendations|ranking",
    ".*(shown|inview|displayed|impress|result).*",
    f"(item|{_THING})(s|_ids)",
)
EVENT_TYPE = ("(event|action)_?(type|name)|event|action|type",)
IMPRESSION_EVENT = "(.*_)?(impression|shown?|display|exposure|served?)s?|view|view_item_list"

_ACTION = "click|cart|purchase|booking|order|conversion"
FLAG = (f"(is_|was_|has_|num_|n_)?(add(ed)?_to_)?({_ACTION})(s|e?d|_bool|_count)?", "label")
ACTION_TIME = (f"({_ACTION})(e?d)?_(at|ts|time|timestamp)",)


def snake_case(name: str) -> str:
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip())).lower()


def action_in(name: str) -> str | None:
    """The action that a column, a file or an event is named after."""
    words = snake_case(name)
    if found := re.search(f"(?<![a-z])({_ACTION})(s|e?d|out)?(?![a-z])", words):
        return None if "remove" in words else found[1]
    return "click" if words in ("label", "labels") else None
