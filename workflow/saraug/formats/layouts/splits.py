"""Detection of train, val and test keywords in directory, file and variable names."""

import re
from collections.abc import Iterable
from functools import lru_cache

KEYWORDS = {"train": "train(?:ing|_?val)?", "val": "val(?:id(?:ation|ate)?)?", "test": "test(?:ing)?|eval(?:uation)?"}
SPLITS = tuple(KEYWORDS)
ANY_KEYWORD = "|".join(f"(?P<{split}>{keyword})" for split, keyword in KEYWORDS.items())
KEYWORD_SUFFIX = r"(?:[-_ ]?(?:set|data|dataset|images?|imgs?|list|labels?|\d+))*"
SPLIT_NAME = re.compile(f"(?<![a-z])(?:{ANY_KEYWORD}){KEYWORD_SUFFIX}(?![a-z])", re.IGNORECASE)
SPLIT_KEYWORD = re.compile(f"(?<![a-z])(?:{ANY_KEYWORD})(?:_?set)?(?![a-z])", re.IGNORECASE)


@lru_cache(4096)
def parse_split(name: str) -> str | None:
    """Return the split if all of `name` denotes one, as `TRAIN`, `val2017` and `test_set` do."""
    match = SPLIT_NAME.fullmatch(name)
    return match.lastgroup if match else None


def detect_splits(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` that denotes a split to that split.

    A keyword within a longer name counts only if `names` has train and another split: `SOC_train` with `SOC_test`
    are splits, and `test_rig` alone is not.
    """
    splits = {name: str(match.lastgroup) for name in set(names) if (match := SPLIT_NAME.search(split_camel_case(name)))}
    if "train" in splits.values() and len(set(splits.values())) > 1:
        return splits
    return {name: split for name, split in splits.items() if parse_split(name)}


def remove_split_keyword(name: str) -> str:
    """Return `name` without a split keyword such as `train`."""
    remainder, match_count = SPLIT_KEYWORD.subn("", split_camel_case(name))
    return remainder.strip("-_ .") if match_count else name


def split_camel_case(name: str) -> str:
    """Insert underscores at word boundaries: `XTrain` becomes `X_Train`, and `imagePhase` becomes `image_Phase`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
