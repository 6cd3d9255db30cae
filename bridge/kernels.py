"""The few functions of `pyarrow.compute` that a plain full run needs, under the same names.

Importing `pyarrow.compute` writes a wrapper and a docstring for each of Arrow's hundreds of functions, which takes as
long as the work on 100,000 files. An array's own `take`, `filter`, `cast` and so on import it too, so code that every
full run goes through calls these instead. All other code is free to use `pyarrow.compute`.
"""

from collections.abc import Callable
from typing import Any

from pyarrow import _compute


def _kernel(name: str, options: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Its options are given by keyword."""
    return lambda *arrays, **keywords: _compute.call_function(name, arrays, options(**keywords) if options else None)


add = _kernel("add")
and_ = _kernel("and")
binary_join = _kernel("binary_join")
binary_join_element_wise = _kernel("binary_join_element_wise")
binary_length = _kernel("binary_length")
binary_replace_slice = _kernel("binary_replace_slice", _compute.ReplaceSliceOptions)
binary_slice = _kernel("binary_slice", _compute.SliceOptions)
cast = _kernel("cast", _compute.CastOptions.safe)
coalesce = _kernel("coalesce")
dictionary_encode = _kernel("dictionary_encode")
drop_null = _kernel("drop_null")
ends_with = _kernel("ends_with", _compute.MatchSubstringOptions)
equal = _kernel("equal")
filter = _kernel("filter")
greater = _kernel("greater")
if_else = _kernel("if_else")
index_in = _kernel("index_in", _compute.SetLookupOptions)
invert = _kernel("invert")
is_in = _kernel("is_in", _compute.SetLookupOptions)
is_valid = _kernel("is_valid")
match_substring = _kernel("match_substring", _compute.MatchSubstringOptions)
match_substring_regex = _kernel("match_substring_regex", _compute.MatchSubstringOptions)
min = _kernel("min")
min_max = _kernel("min_max")
multiply = _kernel("multiply")
or_ = _kernel("or")
replace_with_mask = _kernel("replace_with_mask")
run_end_encode = _kernel("run_end_encode")
sort_indices = _kernel("sort_indices", _compute.SortOptions)
subtract = _kernel("subtract")
take = _kernel("take")
unique = _kernel("unique")
