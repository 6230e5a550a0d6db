import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, Sites, read_sites, write_sites

CLEAN = "x,y,z,delay_ms\n-1.125,20.5,30,0\n50,12.25,-2.5,12.5\n"


def read(text, mesh, tmp_path):
    (tmp_path / "sites.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_sites(tmp_path / "sites.csv", mesh)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        "# " + CLEAN.replace(",", " "),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Sites, by node, for Monday\n\n" + CLEAN + ",,,\n# checked\n",
        "sep=;\n" + CLEAN.replace(",", ";").replace("\n", ";;\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}").replace(",0\n", ",N/A\n"),
        CLEAN.replace(",0\n", "\n"),
        'X,Y,Z,Delay (ms)\n"-1,125","20,5",30,-10000\n50,"12,25","-2,5","12,5"',
        "id,Delay [s],z (cm),y_mm,x\n#1,0,3,20.5,-1.125\n#2,0.0125,-0.25,12.25,50\n",
        "x (µm);y;z;delay\n-1.125,0;20,5;30;\n50 000;12,25;-2,5;12,5\n",
        "Führung\n".encode("cp1252") + CLEAN.encode(),
    ],
)
def test_tables_as_people_save_them(tmp_path, mesh, text):
    sites = read(text, mesh, tmp_path)
    assert_allclose(sites.points_mm, [[-1.125, 20.5, 30], [50, 12.25, -2.5]])
    assert_allclose(sites.delay_ms, [0, 12.5])
    assert sites.names == ("beat1", "beat2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("x,y,z\n", "no rows"),
        ("0,0,0\n", "no header"),
        ("x,y,z\n0,5,20,5,30,5\n", "line 2: has more values"),
        ("x,y,z\n0,0,0\n0,NaN,0\n", "line 3: a coordinate"),
        ("x,y,z\n0,zero,0\n", "line 2: `y` is 'zero'"),
        ("x;y;z\n0,5;1.5;0\n", "decimal mark"),
        ("node\tbeat\n1,000\ta\n12\tb\n", "decimals or thousands"),
        ("node\n99999\n", "node 99999 is out of range"),
        ("node (1-based)\n1\n", "from 0"),
        ("node\n-1\n", "out of range"),
        ("x,y,z,X\n0,0,0,0\n", "2 columns"),
        ("x,y,z,dellay_ms\n0,0,0,5\n", "looks like `delay`"),
        ("x (in),y,z\n0,0,0\n", "is in 'in'"),
        ("x,y,z,delay_ms\n0,0,0,-5\n", "delay of -5"),
        ("x,y,z,beat\n0,0,0,a\n0,0,9,\n", "line 3 has no `beat`"),
        ("x,y,z\n0,0,0\n25,25,45\n", "line 3 is 20 mm from"),
        ("x,y,z\n0.5,0.5,0.5\n0.5,0.5,0.4\n0.4,0.5,0.5\n-0.4,0.5,0.5\n", "another unit"),
        ("x,y,z\n-0.5,-0.5,1.5\n-0.5,1.5,-0.5\n2.5,-0.5,-0.5\n", "multiplied by 10"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("x,y,z,beat\n0,0,0,é\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, mesh, text, cause):
    with pytest.raises(InputError, match=f"sites.csv.*{cause}"):
        read(text, mesh, tmp_path)


def test_rows_group_into_beats_in_order_of_appearance(tmp_path, mesh):
    sites = read("node,beat\n4,RV\n9,BiV\n2,RV\n", mesh, tmp_path)
    assert_array_equal(sites.points_mm, mesh.points_mm[[4, 9, 2]])
    assert (list(sites.beat), sites.names) == ([0, 1, 0], ("RV", "BiV"))


@pytest.mark.parametrize("volume", [True, False])
def test_sites_may_lie_far_from_the_nodes_of_a_coarse_mesh(volume):
    corners = 100 * np.eye(4, 3, -1)
    coarse = Mesh.from_arrays(corners, [[0, 1, 2, 3]] if volume else [[0, 1, 2]], mm_per_unit=10)
    inside = [2, 2, 2] if volume else [3, 3, 1]
    assert_allclose(Sites.from_coordinates([inside, [3, 3, -0.4]], coarse).points_mm[1], [30, 30, -4])
    with pytest.raises(InputError, match="row 0 is 28 mm"):
        Sites.from_coordinates([7, 7, 0], coarse)


@given(names=st.lists(st.text('a1é<,;"#. ', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_sites_read_back_the_same(tmp_path_factory, mesh, names):
    delays_ms = np.arange(len(names)) / 3
    sites = Sites.from_coordinates(mesh.points_mm[::70][: len(names)] + 1 / 7, mesh, names, delays_ms)
    path = tmp_path_factory.mktemp("sites") / "sites.csv"
    write_sites(path, mesh, sites)
    again = read_sites(path, mesh)
    for name in ("points_mm", "beat", "delay_ms", "names"):
        assert_array_equal(getattr(again, name), getattr(sites, name))


@given(edits=st.lists(st.tuples(st.integers(0, len(CLEAN) - 1), st.sampled_from(',;."\n\te-9 #\0é')), max_size=4))
def test_mutated_tables_are_read_or_refused(tmp_path_factory, mesh, edits):
    text = "".join(dict(edits).get(index, character) for index, character in enumerate(CLEAN))
    try:
        assert np.isfinite(read(text, mesh, tmp_path_factory.mktemp("sites")).points_mm).all()
    except InputError as error:
        assert "sites.csv" in str(error)
