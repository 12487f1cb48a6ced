"""Each file that tpugan parses, mutated at random. It is read, or refused with a `UserError`.

TPUGAN_MUTATIONS sets how many each gets. A process of their own caps their memory and time.
"""

import os

import pytest
import warm

MUTATIONS = int(os.environ.get("TPUGAN_MUTATIONS", "40"))


@pytest.mark.slow
@pytest.mark.parametrize("group", ["run_files", "cache_files", "source_files"])
def test_a_mutated_file_is_read_or_refused(group, tmp_path):
    tests = os.path.dirname(os.path.dirname(__file__))
    code = (
        f"import sys; sys.path.insert(0, {tests!r}); import mutations; mutations.run({group!r}, {MUTATIONS})"
    )
    read, refused = map(int, warm.run_python(code, tmp_path).split())
    assert read > 0 and refused > read / 10
