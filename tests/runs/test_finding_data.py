"""Which cache and spec a run goes on with."""

import types

from tpugan.data import Data, prepare, sources
from tpugan.training.finding import find_data


def test_a_table_whose_headers_were_renamed_is_listed_once_and_gives_its_new_ones(tmp_path, monkeypatch):
    path, rows = tmp_path / "t.csv", "".join(f"{n / 7},{n * n / 3}\n" for n in range(30))
    path.write_text(f"a,b\n{rows}")
    began = prepare(data := Data(path))
    earlier = types.SimpleNamespace(
        lacks_data=False,
        has_data=lambda _: True,
        data_fingerprint=began.fingerprint,
        prepared_path=began.path,
        spec=began.spec.replace(bounds=(-7, 7)),
    )
    path.write_text(f"width,area\n{rows}")
    assert find_data(data, earlier, is_named=False).spec == earlier.spec
    listed, find = [], sources.find
    monkeypatch.setattr(sources, "find", lambda data: listed.append(data) or find(data))
    spec = find_data(data, earlier, is_named=True).spec
    assert (spec.field("image").columns, spec.bounds, len(listed)) == (("width", "area"), (-7, 7), 1)
